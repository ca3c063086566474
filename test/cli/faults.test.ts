// Each fault is caused for real, in a run of the command line.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { findProgram } from '../../src/support/programs.js';
import { Random } from '../../src/support/random.js';
import { needs, scratch } from '../support/helpers.js';
import {
  CLI,
  expectRefusal,
  isAlive,
  lastCheckpoint,
  NARROW,
  pidOfRank,
  quickFlags,
  records,
  run,
  smallCorpus,
  start,
  steps,
  storedJson,
  succeed,
  until,
  untilUpdate,
} from '../support/runs.js';

let root: string;
beforeAll(() => {
  root = smallCorpus(4);
});

const narrow = (exp, ...more) => quickFlags(root, exp, ...NARROW, '--seconds-per-batch', 1, ...more);
const endless = (exp, ...more) => narrow(exp, '--max-updates', 100_000, ...more);
const bytesOf = (exp, iteration = 1, name = 'model.safetensors') =>
  fs.readFileSync(join(lastCheckpoint(exp, iteration), name));
const TIMES = ['time', 'audio_per_second', 'data_seconds', 'compute_seconds'];
const untimed = (list) => list.map((record) => Object.entries(record).filter(([name]) => !TIMES.includes(name)));

test('SIGINT, SIGTERM, SIGUSR1 and --max-time each save and stop, SIGHUP without a terminal does not, and the run goes on from there', async () => {
  const exp = scratch();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGUSR1']) {
    const before = steps(exp).at(-1) ?? 0;
    const running = start(endless(exp));
    await untilUpdate(exp, before + 2, running);
    running.child.kill('SIGHUP');
    process.kill(pidOfRank(exp, 0), 'SIGHUP');
    await untilUpdate(exp, records(exp).length + 2, running);
    running.child.kill(signal);
    expectRefusal(await running.ended, 75, new RegExp(`Stopped \\(${signal}\\) at update \\d+ of 100,000, saved`));
    expect(steps(exp).at(-1)).toBe(records(exp).at(-1).step);
  }
  expectRefusal(await run(['--exp-dir', exp, '--max-time', '3s']), 75, 'Stopped (--max-time)');
  expect(records(exp).map(({ step }) => step)).toEqual(Array.from({ length: steps(exp).at(-1) }, (_, i) => i + 1));
});

test('a terminal that hangs up leaves the run saved, with the status of a stop', async (context) => {
  needs(context, findProgram('script'), "util-linux's script, to make a terminal");
  const [exp, status] = [scratch(), join(scratch(), 'status')];
  // This shell outlives the terminal, and passes on its signal as a login shell does.
  const shell = `"$@" & trap 'kill -HUP $!' HUP; wait; wait $!; echo $? >'${status}'`;
  const words = ['bash', '-c', shell, 'bash', ...CLI, ...endless(exp)].map(
    (word) => `'${word.replaceAll("'", "'\\''")}'`,
  );
  const terminal = start(['-qc', `exec ${words.join(' ')}`, '/dev/null'], { command: ['script'] });
  await untilUpdate(exp, 1, terminal);
  terminal.child.kill('SIGKILL');
  await until(() => fs.existsSync(status) && fs.statSync(status).size > 0);
  expect(fs.readFileSync(status, 'utf8')).toBe('75\n');
  expect(steps(exp)).toEqual([records(exp).at(-1).step]);
});

test('killed at 20 random moments, in any stage, a run still ends with the same bytes and each step once', async () => {
  const settings = '--iterations 2 --max-updates 40 --log-interval 3 --checkpoint-interval 4 --valid-interval 20';
  const noise = '--dropout 0.1 --layer-drop 0.2 --ema-decay 0.9 --seconds-per-update 2 --export onnx';
  const flags = (exp) => narrow(exp, ...`${settings} ${noise}`.split(' '));
  const [calm, killed] = [scratch(), scratch()];
  await succeed(flags(calm));

  // Each kill comes a random moment after some stage has begun, so that all are hit at any speed of the machine.
  const exists = (path) => () => fs.existsSync(join(killed, path));
  const passed = (iteration, step) => () => records(killed, 'train', iteration).at(-1)?.step >= step;
  const stages = [
    ...['.lock', 'manifests', 'manifests/corpus.json', 'logs'].map(exists),
    ...[1, 2].flatMap((i) => [
      exists(`iteration-${i}/labels`),
      exists(`iteration-${i}/labels/labels.json`),
      ...[3, 12, 18, 30, 39].map((step) => passed(i, step)),
    ]),
    exists('iteration-2/checkpoints/step-40'),
    exists('export'),
  ];
  expect(stages).toHaveLength(20);
  const random = new Random('kills');
  for (const [i, hasBegun] of stages.entries()) {
    const running = start(flags(killed), { detached: true });
    await until(() => hasBegun() || running.child.exitCode !== null);
    await new Promise((resolve) => setTimeout(resolve, 50 * random.uniform()));
    // The whole group, as a scheduler kills, or the parent alone.
    if (running.child.exitCode === null) process.kill(i % 2 ? running.child.pid : -running.child.pid, 'SIGKILL');
    const { status, stderr } = await running.ended;
    expect([null, 0], stderr).toContain(status);
  }
  await succeed(flags(killed));

  for (const iteration of [1, 2]) {
    for (const name of ['model', 'ema', 'optimizer'].map((stem) => `${stem}.safetensors`)) {
      expect(bytesOf(killed, iteration, name).equals(bytesOf(calm, iteration, name)), name).toBe(true);
    }
    for (const split of ['train', 'valid']) {
      expect(untimed(records(killed, split, iteration))).toEqual(untimed(records(calm, split, iteration)));
    }
  }
  const onnx = (exp) => fs.readFileSync(join(exp, 'export/model.onnx'));
  expect(onnx(killed).equals(onnx(calm))).toBe(true);
  expect(fs.readdirSync(killed, { recursive: true }).filter((name) => name.includes('.tmp-'))).toEqual([]);
});

test('a second run in the folder is refused; a killed one blocks nothing and leaves no process', async () => {
  const exp = scratch();
  const first = start(endless(exp));
  await untilUpdate(exp, 1, first);
  expectRefusal(await run(endless(exp)), 1, `in use by another run (process ${first.child.pid}`);
  const computing = pidOfRank(exp, 0);
  expect(isAlive(computing)).toBe(true);
  first.child.kill('SIGKILL');
  await until(() => !isAlive(computing));
  // As a kill leaves it while the settings are being stored.
  const leftover = join(exp, '.iteration-1.pending.json.tmp-0123abcd');
  fs.writeFileSync(leftover, '');
  await succeed(['--exp-dir', exp, '--stop-after', 'manifest']);
  expect(fs.existsSync(leftover)).toBe(false);
});

test("another machine's lock holds while it beats, and not once it is silent", async () => {
  const exp = scratch();
  fs.mkdirSync(join(exp, '.lock'));
  let beats = 0;
  const beat = () =>
    fs.writeFileSync(join(exp, '.lock/1'), JSON.stringify({ host: 'node7', pid: 1, system: 'x', beats: beats++ }));
  beat();
  const timer = setInterval(beat, 500);
  const flags = quickFlags(root, exp, '--stop-after', 'manifest');
  expectRefusal(await run(flags).finally(() => clearInterval(timer)), 1, 'process 1 on node7');
  expect((await succeed(flags)).stderr).toMatch('A process on node7 left a lock');
});

test('a run whose lock is taken from it ends', async () => {
  const exp = scratch();
  const running = start(endless(exp));
  await untilUpdate(exp, 1, running);
  fs.writeFileSync(join(exp, '.lock/99'), '');
  expectRefusal(await running.ended, 1, 'taken by another run');
});

test('a run whose folder is moved ends, and starts no other in its place', async () => {
  const [exp, moved] = [join(scratch(), 'exp'), join(scratch(), 'exp')];
  const running = start(endless(exp, '--checkpoint-interval', 1));
  await until(() => steps(exp).length > 0, running);
  fs.renameSync(exp, moved);
  expectRefusal(await running.ended, 1, /exp was moved or removed.*--exp-dir/);
  expect(fs.existsSync(exp)).toBe(false);
  expect(steps(moved).length).toBeGreaterThan(0);
});

test('a damaged newest checkpoint is set aside, and the one before gives the same end', async () => {
  const exp = scratch();
  const flags = narrow(exp, '--max-updates', 6, '--checkpoint-interval', 3);
  await succeed(flags);
  const whole = bytesOf(exp);
  const damages = [
    (folder) => fs.truncateSync(join(folder, 'model.safetensors'), 1000),
    (folder) => fs.writeFileSync(join(folder, 'model.safetensors'), Buffer.from(whole).fill(7, 2e5, 2e5 + 1)),
    (folder) => fs.writeFileSync(join(folder, 'state.json'), ''),
    (folder) => {
      const state = storedJson(join(folder, 'state.json'));
      fs.writeFileSync(join(folder, 'state.json'), JSON.stringify({ ...state, cursor: { epoch: 9, index: 0 } }));
    },
  ];
  for (const damage of damages) {
    damage(lastCheckpoint(exp));
    expect((await succeed(flags)).stderr).toMatch(/step-6.*damaged.*continues from update 3/);
    expect(bytesOf(exp).equals(whole)).toBe(true);
  }
  for (const step of [3, 6]) damages[0](join(exp, `iteration-1/checkpoints/step-${step}`));
  expectRefusal(await run(flags), 1, 'no whole checkpoint to fall back to');
  expect(steps(exp)).toEqual([3, 6]);
});

test('an export that is lost or cut short is made again, and a whole one is left alone', async () => {
  const exp = scratch();
  const flags = quickFlags(root, exp, '--max-updates', 1, '--export', 'torchaudio,huggingface');
  const { stdout } = await succeed(flags);
  const [file, folder] = [...stdout.matchAll(/^Export +(.*)/gm)].map(([, path]) => path);
  const [config, notes] = ['config.json', 'notes.txt'].map((name) => join(folder, name));
  const whole = fs.readFileSync(config, 'utf8');
  const { mtimeMs } = fs.statSync(file);
  fs.writeFileSync(notes, 'mine');
  fs.truncateSync(config, 10);
  expect((await succeed(flags)).stderr).toMatch('config.json is missing or cut short');
  expect([config, notes].map((path) => fs.readFileSync(path, 'utf8'))).toEqual([whole, 'mine']);
  expect(fs.readFileSync(`${config}.changed-1`, 'utf8')).toBe(whole.slice(0, 10));
  expect(fs.statSync(file).mtimeMs).toBe(mtimeMs);
});

test('a full disk stops the run with the earlier checkpoint whole', async (context) => {
  needs(context, spawnSync('unshare', ['-rm', 'true']).status === 0, 'unshare, to mount a small disk');
  const [disk, kept] = [scratch(), scratch()];
  const flags = (exp) => quickFlags(root, exp, '--max-updates', 4, '--checkpoint-interval', 2);
  // A checkpoint of tiny takes 8.7 MB.
  const script = 'd=$1 k=$2; shift 2; mount -t tmpfs -o size=14m none "$d" && "$@"; s=$?; cp -a "$d/." "$k"; exit $s';
  const command = ['unshare', '-rm', 'sh', '-c', script, 'sh', disk, kept, ...CLI];
  expectRefusal(await run(flags(disk), { command }), 1, /step-4: the disk is full/);
  expect(fs.readdirSync(join(kept, 'iteration-1/checkpoints'))).toEqual(['step-2']);
  expect((await succeed(flags(kept))).stderr).toMatch('continues from update 2');
});
