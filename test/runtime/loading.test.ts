import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { InferenceSession } from 'onnxruntime-node';
import { afterAll, expect, test, vi } from 'vitest';
import { loadLanguageModel, loadModel } from '../../src/runtime/index.js';
import { slicesOf } from '../../src/runtime/slices.js';
import { packagePath } from '../../src/support/package.js';
import { sound } from '../support/models.js';
import { ARPA, recogniserFile } from './support.js';

const path = recogniserFile();
const bytes = new Uint8Array(fs.readFileSync(path));
const samples = sound(16_000);

const served = { '/model.onnx': bytes, '/lm.arpa.gz': gzipSync(ARPA), '/page': '<!doctype html><title>App</title>' };
const server = createServer(({ url }, response) => response.writeHead(url in served ? 200 : 404).end(served[url]));
await once(server.listen(0, '127.0.0.1'), 'listening');
const site = `http://127.0.0.1:${server.address().port}`;
afterAll(() => server.close());

async function wordsFrom(source, options?) {
  const model = await loadModel(source, { intraOpNumThreads: 1 });
  return model.words(samples, 16_000, options).finally(() => model.close());
}

test('a path, a URL and bytes give the same model', async () => {
  const expected = await wordsFrom(path);
  expect(expected.length).toBeGreaterThan(1);
  const within = Buffer.concat([Buffer.from('abc'), bytes]).subarray(3);
  const sources = [pathToFileURL(path), `${site}/model.onnx`, bytes.buffer, within, new Blob([bytes])];
  expect(await Promise.all(sources.map((source) => wordsFrom(source)))).toEqual(sources.map(() => expected));

  const [fromUrl, fromBytes] = await Promise.all(
    [new URL('/lm.arpa.gz', site), Buffer.from(ARPA)].map(loadLanguageModel),
  );
  expect(await wordsFrom(path, { lm: fromUrl })).toEqual(await wordsFrom(path, { lm: fromBytes }));
});

test('what cannot be loaded is named', async () => {
  await expect(loadModel(`${site}/absent.onnx?token=secret`)).rejects.toThrow(`${site}/absent.onnx (HTTP 404)`);
  await expect(loadModel(`${site}/page`)).rejects.toThrow(/page is damaged: .*not an ONNX model/);
  await expect(loadModel(new File([bytes.subarray(0, 999)], 'cut.onnx'))).rejects.toThrow(/cut\.onnx is damaged/);
  await expect(loadModel(undefined)).rejects.toThrow(/Give the model as a path, a URL/);
  await expect(loadModel(path, { executionProviders: ['abacus'] })).rejects.toThrow(/ONNX Runtime cannot load/);
  const model = await loadModel(path);
  await Promise.all([model.close(), model.close()]);
  await expect(model.logits(samples, 16_000)).rejects.toThrow(/has been closed/);
});

test("the model computes off the caller's thread, and the event loop turns during the rest", async () => {
  const create = vi.spyOn(InferenceSession, 'create');
  await wordsFrom(path);
  expect(create).not.toHaveBeenCalled();

  const order = [];
  for await (const [value] of slicesOf(Uint8Array.of(1, 2, 3, 4, 5), 1)) {
    order.push(value);
    if (value === 1) setImmediate(() => order.push('other work'));
  }
  expect(order.slice(1, -1)).toContain('other work');
});

test('a program may exit while the model computes', () => {
  const script = `
    import { loadModel } from 'hubert-pretrain/runtime';
    const model = await loadModel(process.argv[1]);
    for (let i = 0; i < 20; i++) model.features(new Float32Array(480_000), 16_000).then(() => setTimeout(process.exit, 20, 3));`;
  const options = { cwd: packagePath('.'), encoding: 'utf8' } as const;
  const { status, stderr } = spawnSync(process.execPath, ['--input-type=module', '--eval', script, path], options);
  expect([status, stderr]).toEqual([3, '']);
});
