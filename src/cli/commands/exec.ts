import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { chooseEngine, type EngineChoice, environmentFor } from '../../engine/choose.js';
import { monitorOf } from '../../pipeline/process/compute.js';
import { HANG_UP_SIGNALS } from '../../pipeline/process/hang-up.js';
import { COMPUTE_SETTINGS } from '../../settings/common.js';
import { messageOf, UsageError } from '../../support/errors.js';
import { STOP_SIGNALS } from '../../support/events.js';
import { define } from '../command.js';

export const command = define({
  name: 'exec',
  summary: 'run your own script with libtorch',
  description: 'Run a script of your own in an environment where the library can load libtorch.',
  table: COMPUTE_SETTINGS,
  examples: ['hubert-pretrain exec node my-loop.js --my-flag'],
  runsProgram: true,
  work: (options, control) => chooseEngine(options, {}, monitorOf(control)),
  finish: (choice, _, args) => run(args, choice),
});

async function run([program, ...args]: string[], choice: EngineChoice): Promise<void> {
  // The script's own openEngine() must come to the same libtorch.
  const same = choice.engine === 'torch' && {
    HUBERT_PRETRAIN_CACHE: choice.installation.cache,
    HUBERT_PRETRAIN_LIBTORCH: choice.installation.libtorch.root,
  };
  const child = spawn(program, args, { stdio: 'inherit', env: { ...process.env, ...environmentFor(choice), ...same } });
  for (const signal of [...STOP_SIGNALS, ...HANG_UP_SIGNALS]) process.on(signal, () => child.kill(signal));
  const [code, signal] = await once(child, 'exit').catch((error) => {
    throw new UsageError(`Cannot run ${program} (${messageOf(error)}). Check its name and PATH.`);
  });
  process.exitCode = code ?? 128 + constants.signals[signal as NodeJS.Signals];
}
