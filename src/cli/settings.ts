// A table of settings as a command's flags. Values stay text here: the library reads and checks them.
import { type Command, Option } from 'commander';
import { keyOf, type Setting, showValue, type Table } from '../settings/table.js';

/** With `lists`, the help marks the flags that take a value for each iteration. */
export function addSettings(command: Command, table: Table, lists = false): Command {
  for (const [name, setting] of Object.entries(table)) {
    const { type, group, each, change } = setting;
    if (type.fields) continue;
    const value = type.placeholder
      ? ` <${type.placeholder}${lists && each && type.placeholder.length === 1 ? ',…' : ''}>`
      : '';
    const option = new Option(`--${keyOf(name)}${value}`, helpOf(setting)).helpGroup(group);
    command.addOption(type.repeats ? option.argParser(gather) : option);
    if (!value && change !== 'call') command.addOption(new Option(`--no-${keyOf(name)}`).hideHelp());
  }
  return command;
}

function gather(value: string, earlier?: string | string[]): string | string[] {
  return earlier === undefined ? value : [earlier, value].flat();
}

function helpOf({ type, help, default: value }: Setting<unknown>): string {
  const [, text, derived = ''] = /^(.*?)( \(default: .*\))?$/.exec(help) as RegExpExecArray;
  const choices = type.choices ? `: ${type.choices.join(', ')}` : '';
  const isShown = value !== undefined && value !== false && showValue(value) !== 'none';
  return `${text}${choices}${isShown ? ` (default: ${showValue(value)})` : derived}`;
}

/** The reference recipe's other name for --root-path. */
export function addRootPathAlias(command: Command): Command {
  command.addOption(new Option('--dataset-path <dir>').hideHelp());
  return command.on('option:dataset-path', (path: string) =>
    command.setOptionValue('rootPath', gather(path, command.getOptionValue('rootPath'))),
  );
}

/** Just the flags that are settings. */
export function settingsIn(flags: Record<string, unknown>, table: Table): Record<string, never> {
  return Object.fromEntries(Object.entries(flags).filter(([name]) => name in table)) as Record<string, never>;
}
