import fs from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { chromium } from 'playwright-core';
import { build, preview } from 'vite';
import { expect, onTestFinished, test } from 'vitest';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { writeOnnxModel } from '../../src/export/onnx.js';
import { withDesign } from '../../src/model/designs.js';
import { loadLanguageModel, loadModel } from '../../src/runtime/index.js';
import { packagePath } from '../../src/support/package.js';
import { findProgram } from '../../src/support/programs.js';
import { wavBytes } from '../audio/support.js';
import { needs, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, sound, writeRandomModel } from '../support/models.js';
import { ARPA, recogniserFile } from './support.js';

/** Bundles the example as an application would be, and serves it. */
async function serveExample() {
  const warnings: string[] = [];
  const rolldownOptions = { onwarn: ({ message }) => warnings.push(message) };
  const root = packagePath('examples/browser');
  const config = { root, logLevel: 'silent', build: { outDir: scratch(), rolldownOptions } } as const;
  await build(config);
  // One would name any Node module that the runtime imports.
  expect(warnings).toEqual([]);
  const server = await preview({ ...config, preview: { host: '127.0.0.1', port: 0 } });
  onTestFinished(() => server.close());
  return server.resolvedUrls.local[0];
}

test("Chromium loads the example, and gives each file Node's transcript or a reason", async (context) => {
  const executablePath = findProgram('chromium');
  needs(context, executablePath, 'chromium');
  const fast = withDesign({ ...PRE_NORM_CTC.encoder, frontEnd: 'mel' }, 'lean-conformer');
  const [path, samples] = [recogniserFile({}, { ...PRE_NORM_CTC, encoder: fast }), sound(48_000)];
  const model = await loadModel(path);
  const lm = await loadLanguageModel(Buffer.from(ARPA));
  const [greedy, searched] = await Promise.all(
    [{}, { lm }].map((options) => model.transcribe(samples, 16_000, options)),
  );
  await model.close();
  expect(greedy.split(' ').length).toBeGreaterThan(3);

  const url = await serveExample();
  const browser = await chromium.launch({ executablePath });
  onTestFinished(() => browser.close());
  const tab = await browser.newPage();
  const [requests, errors] = [[], []] as string[][];
  tab.on('request', (request) => requests.push(request.url()));
  tab.on('pageerror', (error) => errors.push(error.message));
  await tab.goto(url);

  const rows = tab.locator('li');
  /** Gives the status and the transcript of each dropped file, once the page is no longer at work. */
  const drop = async (files: Record<string, Uint8Array>, { cancels = [] as number[] } = {}) => {
    const before = await rows.count();
    await tab.evaluate(
      ([files, cancels]) => {
        const dataTransfer = new DataTransfer();
        for (const [name, bytes] of files) dataTransfer.items.add(new File([bytes], name));
        document.body.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
        for (const row of cancels) document.querySelectorAll('li')[row].querySelector('button').click();
      },
      [Object.entries(files).map(([name, bytes]) => [name, new Uint8Array(bytes)]), cancels.map((i) => before + i)],
    );
    return (await results()).slice(before);
  };
  const results = async () => {
    const atWork = tab.locator('.status', { hasText: /^(Loading|Transcribing|Waiting\.)/ });
    await atWork.first().waitFor({ state: 'detached', timeout: 0 });
    return Promise.all((await rows.all()).map((row) => row.locator('p').allTextContents()));
  };
  const reason = (pattern: RegExp) => [expect.stringMatching(pattern), ''];
  const [onnx, wav] = [fs.readFileSync(path), wavBytes(samples, { float: true })];
  const transcribed = ['Transcribed with model.onnx:', greedy];

  await tab.context().route('**/*.wasm', (route) => route.abort());
  expect(await drop({ 'model.onnx': onnx })).toEqual([reason(/did not start.*reload the page/)]);
  await tab.context().unrouteAll();
  await tab.reload();

  expect(await drop({ '<b>a.wav': wav })).toEqual([reason(/Waiting for a model/)]);
  await drop({ 'model.onnx': onnx });
  expect(await results()).toEqual([transcribed, reason(/^Loaded/)]);
  expect(await tab.locator('.name').first().textContent()).toBe('<b>a.wav');

  const encoder = join(scratch(), 'encoder.onnx');
  writeOnnxModel(encoder, openOwnModel(writeRandomModel(scratch(), POST_NORM)), {});
  const mixed = {
    'notes.txt': Buffer.from(ARPA),
    'notes.onnx': Buffer.from(ARPA),
    'encoder.onnx': fs.readFileSync(encoder),
    'no-bytes.wav': new Uint8Array(),
    'no-samples.wav': wavBytes(new Float32Array()),
    'click.wav': wavBytes(new Float32Array(100)),
    'b.wav': wav,
  };
  expect(await drop(mixed)).toEqual([
    ...[/cannot read this file as audio/, /notes.onnx is damaged/, /no CTC head/].map(reason),
    ...[/is empty/, /holds no audio/, /No speech was recognised/].map(reason),
    transcribed,
  ]);
  const cancelled = ['Cancelled.', ''];
  const three = { 'begun.wav': wav, 'queued.wav': wav, 'kept.wav': wav };
  expect(await drop(three, { cancels: [0, 1] })).toEqual([cancelled, cancelled, transcribed]);

  await tab.locator('input').setInputFiles({ name: 'picked.wav', mimeType: 'audio/wav', buffer: Buffer.from(wav) });
  expect([(await results()).at(-1), await tab.locator('input').inputValue()]).toEqual([transcribed, '']);

  const [withLm] = await drop({ 'c.wav': wav, 'lm.arpa.gz': gzipSync(ARPA) });
  expect(withLm).toEqual(['Transcribed with model.onnx and lm.arpa.gz:', searched]);
  const [withInt8] = await drop({ 'd.wav': wav, 'int8.onnx': fs.readFileSync(recogniserFile({ quantize: 'int8' })) });
  expect(withInt8[0]).toMatch(/^Transcribed with int8.onnx/);
  expect((await results())[0]).toEqual(transcribed);

  expect(tab.workers()).toHaveLength(1);
  expect([errors, requests.filter((request) => !request.startsWith(url))]).toEqual([[], []]);
});
