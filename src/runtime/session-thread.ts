// A session on a thread of its own, since onnxruntime-node computes on the thread that calls it.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { PretrainError } from '../support/errors.js';
import { importRuntime } from './onnxruntime.js';
import type { Output, Session, SessionRequest } from './session.js';
import type { Call, Reply } from './session-worker.js';

/** One for each thread with a call under way. The thread sets it to 0 when it has left ONNX Runtime. */
const busyFlags = new Set<Int32Array>();
// Node aborts if it has to end a thread that is inside ONNX Runtime.
process.on('exit', () => {
  for (const busy of busyFlags) Atomics.wait(busy, 0, 1);
});

export async function openSessionThread(request: SessionRequest): Promise<Session> {
  // Loaded here too, so that its library is not unloaded when a thread ends.
  await importRuntime();
  const busy = new Int32Array(new SharedArrayBuffer(4));
  const script = new URL('../../dist/runtime/session-worker.js', import.meta.url);
  const worker = new Worker(script, { workerData: busy, execArgv: [] });
  let latest: Promise<unknown> = Promise.resolve();

  /** One at a time. Between calls the thread does not keep the program alive. */
  const ask = <Result>(call: Call): Promise<Result> => {
    const answer = latest.then(async () => {
      if (worker.threadId < 0) throw new PretrainError(`The thread of ${request.name} has ended. Load it again.`);
      try {
        busyFlags.add(busy.fill(1));
        worker.ref();
        worker.postMessage(call);
        const [reply] = (await once(worker, 'message')) as [Reply];
        if ('error' in reply) throw new PretrainError(reply.error);
        return reply.result as Result;
      } finally {
        busyFlags.delete(busy);
        worker.unref();
      }
    });
    latest = answer.catch(() => {});
    return answer;
  };

  const takesMask = await ask<boolean>({ open: request }).catch(async (error: unknown) => {
    await worker.terminate();
    throw error;
  });
  return {
    takesMask,
    run: (...run) => ask<Output[]>({ run }),
    async close(): Promise<void> {
      await ask({ close: true });
      await worker.terminate();
    },
  };
}
