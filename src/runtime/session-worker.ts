// The thread behind `openSessionThread`.
import { workerData as busy, parentPort } from 'node:worker_threads';
import { messageOf } from '../support/errors.js';
import { importRuntime } from './onnxruntime.js';
import { createSession, type Session, type SessionRequest } from './session.js';

export type Call = { open: SessionRequest } | { run: Parameters<Session['run']> } | { close: true };
export type Reply = { result: unknown } | { error: string };

let session: Session;

async function answer(call: Call): Promise<unknown> {
  if ('run' in call) return session.run(...call.run);
  if ('close' in call) return session.close();
  session = await createSession(await importRuntime(), call.open);
  return session.takesMask;
}

parentPort?.on('message', async (call: Call) => {
  const reply: Reply = await answer(call).then(
    (result) => ({ result }),
    (error: unknown) => ({ error: messageOf(error) }),
  );
  Atomics.store(busy, 0, 0);
  Atomics.notify(busy, 0);
  parentPort?.postMessage(reply);
});
