import fs from 'node:fs';
import { delimiter, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { chromium } from 'playwright-core';
import { build, preview } from 'vite';
import { expect, onTestFinished, test } from 'vitest';
import { loadLanguageModel, loadModel } from '../../src/runtime/index.js';
import { packagePath } from '../../src/support/package.js';
import { wavBytes } from '../audio/support.js';
import { needs, scratch } from '../support/helpers.js';
import { sound } from '../support/models.js';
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

test("Chromium loads the example, and gives Node's transcript of a dropped file", async (context) => {
  const places = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, 'chromium'));
  const executablePath = places.find(fs.existsSync);
  needs(context, executablePath, 'chromium');
  const [path, samples] = [recogniserFile(), sound(48_000)];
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

  /** Gives the page's status and transcript, once it is no longer at work. */
  const drop = async (name: string, content: Uint8Array) => {
    await tab.evaluate(
      ([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([bytes], name));
        document.body.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
      },
      [name, new Uint8Array(content)],
    );
    await tab.locator('#status', { hasNotText: /^(Loading|Transcribing)/ }).waitFor({ timeout: 0 });
    return tab.locator('#status, #transcript').allTextContents();
  };
  expect(await drop('model.onnx', fs.readFileSync(path))).toEqual(['Waiting for a recording.', '']);
  expect(await drop('<b>a.wav', wavBytes(samples, { float: true }))).toEqual(['Transcribed <b>a.wav.', greedy]);
  expect(await drop('lm.arpa.gz', gzipSync(ARPA))).toEqual(['Transcribed <b>a.wav.', searched]);
  expect((await drop('notes.txt', Buffer.from(ARPA)))[0]).toMatch(/cannot read notes.txt as audio/);
  expect((await drop('notes.onnx', Buffer.from(ARPA)))[0]).toMatch(/notes.onnx is damaged/);
  expect((await drop('int8.onnx', fs.readFileSync(recogniserFile({ quantize: 'int8' }))))[0]).toMatch(/^Transcribed/);

  expect(tab.workers()).toHaveLength(1);
  expect([errors, requests.filter((request) => !request.startsWith(url))]).toEqual([[], []]);
});
