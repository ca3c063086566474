// A command from its table of settings: its flags, their help and their checks.
import { Command, Help, Option } from 'commander';
import type { Control } from '../pipeline/process/compute.js';
import { COMMAND_LINE, checkOptions } from '../settings/check.js';
import { keyOf, type Setting, showValue, type Table, type TypedOptions } from '../settings/table.js';
import { display, warn, withTerminal } from './terminal.js';

export interface Definition<T extends Table = Table, Result = unknown> {
  name: string;
  /** Its line in the list of commands. */
  summary?: string;
  description: string;
  table: T;
  /** The flags that most runs need. --help then shows only these, and --help-all the rest. */
  common?: string;
  examples: string[];
  /** Whether its arguments are another program and that program's flags. */
  runsProgram?: boolean;
  /** Runs while progress is drawn. It imports what it needs, so that no command loads another's code. */
  work(options: TypedOptions<T>, control: Required<Control>): Promise<Result>;
  /** Runs once the terminal is free again, as a rule to print the result. */
  finish(result: Result, options: TypedOptions<T>, args: string[]): void | Promise<void>;
}

/** Infers the options and the result of a definition, so that all can then stand in one list. */
export function define<T extends Table, Result>(definition: Definition<T, Result>): Definition {
  return definition as Definition;
}

export function commandOf(definition: Definition): Command {
  const { name, summary = '', description, table, common, examples, work, finish } = definition;
  const command = new Command(name).summary(summary).description(description).exitOverride();
  const positional = Object.keys(table).find((name) => table[name].commandLine === 'arguments');
  if (positional) command.argument(`<${table[positional].type.placeholder}>`, table[positional].help);
  if (definition.runsProgram) command.argument('<command...>', 'the program and its arguments').passThroughOptions();
  for (const [name, setting] of Object.entries(table)) {
    for (const flag of flagsOf(keyOf(name), setting, 'iterations' in table)) command.addOption(flag);
  }
  warnOfDroppedValues(command);
  command.option('--debug', 'show details, and the stack trace of an error').on('option:debug', () => {
    display.debug = true;
  });
  addHelp(command, examples, common);
  return command.action(async () => {
    const { debug: _, ...flags } = { ...command.opts(), ...(positional && { [positional]: command.args }) };
    // A list of values for each iteration stays text, which the library reads.
    const options = { ...flags, ...checkOptions(table, flags, COMMAND_LINE).all };
    await finish(await withTerminal((control) => work(options, control)), options, command.args);
  });
}

function flagsOf(key: string, setting: Setting<unknown>, hasIterations: boolean): Option[] {
  const { type, help, helpIfOff, group, each, change, commandLine } = setting;
  if (commandLine || type.fields) return [];
  const flag = (words: string, text?: string): Option => new Option(words, text).helpGroup(group).hideHelp(!text);
  if (!type.placeholder) {
    if (setting.default === true) return [flag(`--no-${key}`, help)];
    // A switch that a run remembers needs a way to be taken back.
    const off = helpIfOff || change !== 'call' ? [flag(`--no-${key}`, helpIfOff)] : [];
    return [flag(`--${key}`, helpOf(setting)), ...off];
  }
  const value = type.placeholder + (hasIterations && each && type.placeholder.length === 1 ? ',…' : '');
  const option = flag(type.standsAlone ? `--${key} [${value}]` : `--${key} <${value}>`, helpOf(setting));
  const gather = (text: string, earlier: unknown): unknown => {
    // commander cannot hold a null, so none stays a word.
    const parsed = type.parse(text) ?? text;
    return earlier === undefined ? parsed : [earlier, parsed].flat();
  };
  return [type.repeats ? option.argParser(gather) : option];
}

function helpOf({ type, help, default: value }: Setting<unknown>): string {
  const [, text, derived] = /^(.*?)(?: \(default: (.*)\))?$/.exec(help) as RegExpExecArray;
  const shown = value === undefined || value === false || showValue(value) === 'none' ? derived : showValue(value);
  const notes = [type.choices && `choices: ${type.choices.join(', ')}`, shown && `default: ${shown}`].filter(Boolean);
  return notes.length > 0 ? `${text} (${notes.join('; ')})` : text;
}

/** Of a flag given twice the later holds, as scripts rely on, but not in silence. */
function warnOfDroppedValues(command: Command): void {
  const earlier = new Map<string, { value: unknown; words: string }>();
  for (const option of command.options.filter(({ parseArg, variadic }) => !parseArg && !variadic)) {
    command.on(`option:${option.name()}`, (text?: string) => {
      const name = option.attributeName();
      const [first, value] = [earlier.get(name), command.getOptionValue(name)];
      const words = text ? `${option.long} ${text}` : `${option.long}`;
      if (first && value !== first.value) warn(`${first.words} is ignored, since ${words} comes after it.`);
      earlier.set(name, { value, words });
    });
  }
}

function addHelp(command: Command, examples: string[], common?: string): void {
  command.addHelpText('after', `\nExamples:\n${examples.map((line) => `  ${line}`).join('\n')}`);
  command.option('--help-all', 'list every flag').on('option:help-all', () => command.configureHelp({}).help());
  if (!common) return;
  const shown = [...common.split(' '), 'help-all'];
  command.configureHelp({
    visibleOptions: () => shown.flatMap((name) => command.options.filter(({ long }) => long === `--${name}`)),
    groupItems: (_, items, groupOf) =>
      Help.prototype.groupItems(items, items, (item) => ('flags' in item ? 'Options:' : groupOf(item))),
    subcommandTerm: (subcommand) => subcommand.name(),
  });
}
