import { existsSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { exportModel } from '../../src/pipeline/export.js';
import { loadModel } from '../../src/runtime/index.js';
import { testContext } from '../support/engines.js';
import { scratch } from '../support/helpers.js';
import { POST_NORM, writeRandomModel } from '../support/models.js';

vi.mock('onnxruntime-node', () => {
  throw new Error('not installed');
});

test('without onnxruntime-node, export says that it skipped the check, and the runtime says what to install', async () => {
  const context = await testContext();
  const checkpoint = writeRandomModel(scratch(), POST_NORM);
  const { path, difference } = await exportModel({ checkpoint, format: 'onnx', output: scratch() }, context);
  expect([existsSync(path), difference]).toEqual([true, undefined]);
  expect(context.messages('warning')).toEqual([expect.stringMatching(/^Skipped the check of the ONNX file/)]);
  await expect(loadModel(path)).rejects.toThrow(/npm install onnxruntime-node/);
});
