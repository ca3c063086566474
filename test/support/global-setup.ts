import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chooseEngine, environmentFor } from '../../src/engine/choose.js';

/** Sets libtorch up once, and gives the test processes the environment in which it loads, and a temporary folder. */
export default async function setup() {
  const choice = await chooseEngine(
    { engine: 'torch', device: 'cpu' },
    {},
    {
      signal: new AbortController().signal,
      report: (event) => 'message' in event && console.error(event.message),
    },
  );
  Object.assign(process.env, environmentFor(choice));
  // Test files run side by side, and tiny models gain nothing from more threads.
  process.env.OMP_NUM_THREADS ??= '1';
  const temporary = mkdtempSync(join(tmpdir(), 'hubert-'));
  process.env.TMPDIR = temporary;
  return () => rmSync(temporary, { recursive: true, force: true });
}
