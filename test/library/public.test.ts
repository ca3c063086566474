// A program that follows the docs of a release must keep working. public.txt lists what the docs and --help-all show.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { program } from '../../src/cli/main.js';
import * as library from '../../src/index.js';
import * as runtime from '../../src/runtime/index.js';
import { packagePath } from '../../src/support/package.js';

function namesOf(entry: string, module: object, source: string) {
  const declarations = readFileSync(packagePath(source), 'utf8').match(
    /^export (type )?\{[^}]*\}|^export interface \w+/gm,
  );
  const types = declarations.flatMap((text) => text.replace(/^export (type |interface )?|\btype /g, '').match(/\w+/g));
  const members = Object.entries(module).flatMap(([name, value]) =>
    [value, value.prototype ?? {}]
      .flatMap(Object.getOwnPropertyNames)
      .filter((member) => !['constructor', 'prototype', 'length', 'name', 'batches', 'share'].includes(member))
      .map((member) => `${name}.${member}`),
  );
  return [...new Set([...Object.keys(module), ...types, ...members])].map((name) => `${entry} ${name}`);
}

test('the public names and flags are those on record', () => {
  const root = program();
  const flags = [root, ...root.commands].flatMap((command) =>
    command.options.map(({ long }) => `${command === root ? 'cli' : `cli ${command.name()}`} ${long}`),
  );
  const names = [
    ...namesOf('library', library, 'src/index.ts'),
    ...namesOf('runtime', runtime, 'src/runtime/index.ts'),
  ];
  const present = [...names, ...flags].sort();
  const recorded = readFileSync(packagePath('test/library/public.txt'), 'utf8').trim().split('\n');
  expect(
    recorded.filter((line) => !present.includes(line)),
    'released names that are gone',
  ).toEqual([]);
  expect(
    present.filter((line) => !recorded.includes(line)),
    'new names, to add to public.txt',
  ).toEqual([]);
});

test('the manual or its examples show every public function and class', () => {
  const pages = ['docs', 'examples'].flatMap((folder) =>
    readdirSync(packagePath(folder), { recursive: true })
      .filter((name) => /\.(md|js)$/.test(name))
      .map((name) => readFileSync(packagePath(`${folder}/${name}`), 'utf8')),
  );
  const words = new Set(pages.join(' ').match(/\w+/g));
  expect(Object.keys({ ...library, ...runtime }).filter((name) => !words.has(name))).toEqual([]);
});

test("every command's help has examples, and they use only its own flags", () => {
  const root = program();
  for (const command of [root, ...root.commands]) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const [, examples] = help.split('\nExamples:\n');
    expect(examples, command.name()).toContain('hubert-pretrain');
    const flags = command.name() === 'exec' ? [] : (examples.match(/ --[a-z-]+/g) ?? []).map((flag) => flag.trim());
    expect(flags.filter((flag) => !command.options.some(({ long }) => long === flag))).toEqual([]);
  }
});

test('--help fits about a screen, and --help-all has every flag, on every command', () => {
  const helpOf = (...args) => {
    const root = program();
    let help = '';
    for (const command of [root, ...root.commands]) command.configureOutput({ writeOut: (text) => (help += text) });
    expect(() => root.parse(args, { from: 'user' })).toThrow(expect.objectContaining({ exitCode: 0 }));
    return help;
  };
  const root = program();
  for (const command of [root, ...root.commands]) {
    const name = command === root ? [] : [command.name()];
    expect(helpOf(...name, '--help').split('\n').length, command.name()).toBeLessThan(50);
    const all = helpOf(...name, '--help-all');
    // The description tells of the --no- form of a switch.
    expect(
      command.options.filter(({ long }) => !all.includes(long.replace('--no-', '--')) && !all.includes(long)),
    ).toEqual([]);
  }
});
