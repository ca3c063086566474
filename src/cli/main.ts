import { readdirSync } from 'node:fs';
import { type Command, CommanderError } from 'commander';
import { explainFileError, PretrainError, StoppedError } from '../support/errors.js';
import { packagePath, packageVersion } from '../support/package.js';
import { pretrainCommand } from './pretrain.js';
import { display, label, printable } from './terminal.js';

export async function main(args: readonly string[]): Promise<void> {
  // A reader that goes away, as `head` does, must not end the work.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  try {
    await (await program()).parseAsync(args, { from: 'user' });
  } catch (error) {
    process.exitCode = explain(explainFileError(error));
  }
}

async function program(): Promise<Command> {
  const root = pretrainCommand().version(packageVersion()).enablePositionalOptions();
  for (const file of readdirSync(packagePath('dist/cli/commands')).filter((name) => name.endsWith('.js'))) {
    root.addCommand((await import(`./commands/${file}`)).command());
  }
  for (const command of [root, ...root.commands]) {
    command
      .optionsGroup('Options:')
      .option('--debug', 'show details, and the stack trace of an error')
      .on('option:debug', () => {
        display.debug = true;
      })
      .exitOverride();
  }
  return root;
}

/** Prints an error and gives the exit status. */
function explain(error: unknown): number {
  // commander has printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const known = error instanceof PretrainError;
  const { message, stack } = error instanceof Error ? error : new Error(String(error));
  const hint = known ? '' : ' (This is a fault in hubert-pretrain. --debug shows where.)';
  const text = display.debug ? `${stack}` : message + hint;
  process.stderr.write(`${error instanceof StoppedError ? '' : `${label('error:', 'red')} `}${printable(text)}\n`);
  return known ? error.exitCode : 1;
}
