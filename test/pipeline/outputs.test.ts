// What is written, and where: links, pipes, long names, inputs, and disks that refuse.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import {
  AtomicFile,
  keepInPlace,
  removeLeftoversOf,
  temporaryName,
  writeAtomically,
  writeFolderAtomically,
} from '../../src/support/files.js';
import { Outputs } from '../../src/support/outputs.js';
import { needs, scratch } from '../support/helpers.js';
import { CLI, expectRefusal, quickFlags, run, smallCorpus } from '../support/runs.js';

function folderWith(files: Record<string, string> = {}, links: Record<string, string> = {}) {
  const folder = scratch();
  const at = (name: string) => join(folder, name);
  for (const [name, content] of Object.entries(files)) writeAtomically(at(name), content);
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, at(name));
  return at;
}

test('a link stays, whether its target is a file, a folder or not there yet, and a private file stays private', async () => {
  const links = { link: 'real', chain: 'link', early: 'later', folder: 'old' };
  const at = folderWith({ real: 'old', 'old/a': '' }, links);
  fs.chmodSync(at('real'), 0o600);
  writeAtomically(at('chain'), 'new');
  writeAtomically(at('early'), 'made');
  await writeFolderAtomically(at('folder'), (into) => writeAtomically(join(into, 'b'), ''));
  for (const [name, target] of Object.entries(links)) expect(fs.readlinkSync(at(name))).toBe(target);
  expect(['real', 'later'].map((name) => fs.readFileSync(at(name), 'utf8'))).toEqual(['new', 'made']);
  expect(fs.readdirSync(at('old'))).toEqual(['b']);
  expect(fs.statSync(at('real')).mode & 0o777).toBe(0o600);
});

test('a pipe stays, and gets the whole content, with a header that was known last', async () => {
  const pipe = folderWith()('pipe');
  execFileSync('mkfifo', [pipe]);
  const read = text(spawn('cat', [pipe]).stdout);
  const file = new AtomicFile(pipe);
  file.write('????body');
  file.rewriteStart(Buffer.from('head'));
  file.commit();
  file.discard();
  expect(await read).toBe('headbody');
  expect(fs.statSync(pipe).isFIFO()).toBe(true);
});

test('a folder is refused before there is anything to write', () => {
  expect(() => new AtomicFile(scratch())).toThrow('it is a folder');
});

test('a name of 255 bytes can be written, and its leftovers are told from those of a name much like it', () => {
  const at = folderWith();
  const [one, other] = ['1', '2'].map((digit) => at(`${'语'.repeat(83)}${digit}x.npy`));
  writeAtomically(one, '');
  const leftovers = [one, other, at('short')].map(temporaryName);
  for (const path of leftovers) fs.writeFileSync(path, '');
  removeLeftoversOf([one, at('short')]);
  expect([one, ...leftovers].map(fs.existsSync)).toEqual([true, false, true, false]);
});

test('an output is refused if it is an input or another output under any name, or lies in a folder that is read', () => {
  const at = folderWith({ 'in/t.tsv': '', 'model/weights': 'w', earlier: '' }, { link: 'in/t.tsv', via: 'in', a: 'b' });
  fs.linkSync(at('in/t.tsv'), at('hard'));
  const check = (outputs) => () =>
    new Outputs({ flag: '--output', overwrite: true }, {}).check(
      outputs.map((path) => [path]),
      [undefined, at('gone'), at('in/t.tsv'), at('model')],
    );
  for (const name of ['in/t.tsv', 'link', 'via/t.tsv', 'hard']) {
    expect(check([at('earlier'), at(name)])).toThrow(`would replace ${at('in/t.tsv')}, which this command reads`);
  }
  expect(check([at('model/weights')])).toThrow(`a part of ${at('model')}`);
  expect(check([at('a'), at('b')])).toThrow('are the same file. Choose another --output');
  expect(check([at('in/new'), at('via/new')])).toThrow('are the same file');
  expect(check([at('earlier'), at('model/new'), at('in/new'), '/dev/null', '/dev/null'])).not.toThrow();
});

test('a folder in use is not made again after a move', () => {
  const at = folderWith({ 'exp/a': '' });
  const letGo = keepInPlace(at('exp'));
  fs.renameSync(at('exp'), at('moved'));
  expect(() => writeAtomically(at('exp/run/b'), '')).toThrow('was moved or removed');
  expect(fs.existsSync(at('exp'))).toBe(false);
  letGo();
  writeAtomically(at('exp/run/b'), '');
});

test('a read-only disk is called so', async (context) => {
  needs(context, spawnSync('unshare', ['-rm', 'true']).status === 0, 'unshare, to mount a read-only disk');
  const disk = scratch();
  const command = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o ro none "$0" && exec "$@"', disk, ...CLI];
  expectRefusal(
    await run(quickFlags(smallCorpus(1), join(disk, 'a/exp')), { command }),
    1,
    'a/exp: the disk is read-only',
  );
});

test('results that stdout takes only in part fail the command, and a reader that leaves does not', async () => {
  const inShell = (script) => run(['--help'], { command: ['bash', '-c', script, join(scratch(), 'out'), ...CLI] });
  expectRefusal(await inShell('"$@" >/dev/full'), 1, 'standard output: the disk is full');
  expectRefusal(await inShell('ulimit -f 1; "$@" >"$0"'), 1, 'standard output: the file is larger');
  expect(await inShell('set -o pipefail; "$@" | true')).toMatchObject({ status: 0, stderr: '' });
});

test('the command line names a value that a later flag replaces', async () => {
  expect((await run(['--seed', '1', '--seed', '2', '--help'])).stderr).toMatch('warning: --seed 1 is ignored');
});
