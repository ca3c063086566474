import { type Command, CommanderError } from 'commander';
import { keyOf, suggestion } from '../settings/table.js';
import { explainFileError, PretrainError, StoppedError, UsageError } from '../support/errors.js';
import { packageVersion } from '../support/package.js';
import { commandOf } from './command.js';
import { command as align } from './commands/align.js';
import { command as classify } from './commands/classify.js';
import { command as evaluate } from './commands/evaluate.js';
import { command as exec } from './commands/exec.js';
import { command as exportModel } from './commands/export.js';
import { command as extract } from './commands/extract.js';
import { command as finetune } from './commands/finetune.js';
import { command as label } from './commands/label.js';
import { command as lm } from './commands/lm.js';
import { command as manifest } from './commands/manifest.js';
import { command as report } from './commands/report.js';
import { command as setup } from './commands/setup.js';
import { command as transcribe } from './commands/transcribe.js';
import { pretrainCommand } from './pretrain.js';
import { coloured, display, printable, withCheckedOutput } from './terminal.js';

const COMMANDS = [
  finetune,
  transcribe,
  classify,
  lm,
  align,
  extract,
  evaluate,
  report,
  exportModel,
  manifest,
  label,
  setup,
  exec,
];

export async function main(args: readonly string[]): Promise<void> {
  try {
    await withCheckedOutput(() => program().parseAsync(args, { from: 'user' }));
  } catch (error) {
    process.exitCode = explain(explainFileError(error));
  }
}

export function program(): Command {
  const root = commandOf(pretrainCommand).version(packageVersion()).enablePositionalOptions().allowExcessArguments();
  root.hook('preSubcommand', refuseFlagsBefore);
  root.hook('preAction', (_, command) => (command === root ? refuseArguments(root) : undefined));
  for (const definition of COMMANDS) root.addCommand(commandOf(definition));
  return root;
}

/** They would go to the bare command, which does not run, and so be lost without a word. */
function refuseFlagsBefore(root: Command, command: Command): void {
  const given = Object.entries(root.opts()).find(([name]) => name !== 'debug');
  if (given)
    throw new UsageError(`Put --${keyOf(given[0])} after ${command.name()}: a command comes before its flags.`);
}

function refuseArguments({ args: [word], commands }: Command): void {
  if (word === undefined) return;
  const names = commands.map((command) => command.name());
  throw new UsageError(
    `"${word}" is not a command or the value of a flag.${suggestion(word, names) || ' See --help.'}`,
  );
}

/** Prints an error and gives the exit status. */
function explain(error: unknown): number {
  // commander has printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const known = error instanceof PretrainError;
  const { message, stack } = error instanceof Error ? error : new Error(String(error));
  const hint = known ? '' : ' (This is a fault in hubert-pretrain. --debug shows where.)';
  const text = display.debug ? `${stack}` : message + hint;
  process.stderr.write(`${error instanceof StoppedError ? '' : `${coloured('error:', 'red')} `}${printable(text)}\n`);
  return known ? error.exitCode : 1;
}
