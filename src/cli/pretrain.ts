// The bare command: the whole job.
import { Command, Option } from 'commander';
import type { PretrainResult } from '../pipeline/pretrain/chain.js';
import { pretrain } from '../pipeline/pretrain/pretrain.js';
import { PRETRAIN_SETTINGS } from '../settings/pretrain.js';
import { suggestion } from '../settings/table.js';
import { UsageError } from '../support/errors.js';
import { forecastRows } from './forecast.js';
import { examples } from './options.js';
import { outputRows, printRows, type Row, runRow } from './results.js';
import { addRootPathAlias, addSettings, settingsIn } from './settings.js';
import { shortPath, withTerminal } from './terminal.js';

export function pretrainCommand(): Command {
  const command = new Command('hubert-pretrain')
    .description(
      'Pretrain HuBERT: manifests, labels and training in one command. Repeat it to continue; ' +
        'a flag left out keeps its earlier value. <n,…> takes a value for each iteration, and a switch has a --no- form.',
    )
    .addOption(new Option('--resume-checkpoint <path>').hideHelp())
    .allowExcessArguments()
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain --dataset folder --root-path speech --recipe fast --budget 24h',
        'hubert-pretrain --dataset librispeech --root-path data --recipe base --gpus 8',
      ),
    );
  return addRootPathAlias(addSettings(command, PRETRAIN_SETTINGS, true)).action(run);
}

async function run(flags: Record<string, unknown>, command: Command): Promise<void> {
  if (command.args.length > 0) {
    const hint = suggestion(
      command.args[0],
      command.commands.map((known) => known.name()),
    );
    throw new UsageError(`"${command.args[0]}" is not a command or the value of a flag.${hint || ' See --help.'}`);
  }
  if (flags.resumeCheckpoint) {
    throw new UsageError(
      'There is no need for --resume-checkpoint: repeating a command continues it. ' +
        'To start a new run from a checkpoint, use --init-from.',
    );
  }
  printResult(await withTerminal((control) => pretrain(settingsIn(flags, PRETRAIN_SETTINGS), control)));
}

function printResult(result: PretrainResult): void {
  const runs = result.iterations.map(
    ({ iteration, labels, checkpoint, verdict }): Row =>
      checkpoint && verdict
        ? runRow(`Iteration ${iteration}`, { checkpoint, verdict })
        : [`Labels ${iteration}`, shortPath(labels)],
  );
  printRows([
    ...runs,
    ...outputRows(result),
    ...(result.forecast ?? []).flatMap((forecast) => forecastRows(`Iteration ${forecast.iteration}`, forecast)),
  ]);
}
