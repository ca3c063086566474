// A thread that decodes spans of audio, in the order asked.
import { type MessagePort, parentPort } from 'node:worker_threads';
import { mfcc } from '../audio/mfcc.js';
import { readSpan } from '../audio/read.js';
import { PretrainError } from '../support/errors.js';
import type { Decoded, DecodeRequest } from './decode-pool.js';

const port = parentPort as MessagePort;

async function decode(request: DecodeRequest): Promise<Decoded> {
  try {
    const samples = await readSpan(request.span);
    return { values: request.mfcc ? mfcc(samples, request.mfcc.meanNorm) : samples };
  } catch (error) {
    if (error instanceof PretrainError) return { problem: error.message };
    throw error;
  }
}

let queue = Promise.resolve();
port.on('message', (request: DecodeRequest) => {
  queue = queue.then(async () => {
    const decoded = await decode(request);
    port.postMessage(decoded, decoded.values ? [decoded.values.buffer as ArrayBuffer] : []);
  });
});
