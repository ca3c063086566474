import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { findProgram } from '../../src/support/programs.js';
import { put, wavBytes } from '../audio/support.js';
import { expectClose, needs, referencePython, scratch } from '../support/helpers.js';
import {
  allWeights,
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
  succeed,
  tensorsOf,
  until,
  untilUpdate,
} from '../support/runs.js';

// Three batches an update, so that two ranks have unequal shares, and each drops layers of its own.
const SMALL = [...NARROW, '--window-seconds', 0.5, '--seconds-per-batch', 1];
const SETTINGS = [...SMALL, ...'--max-updates 10 --seconds-per-update 3 --layer-drop 0.4 --dropout 0.1'.split(' ')];
let root: string;
let alone: string;
const flags = (exp, ...more) => quickFlags(root, exp, ...SETTINGS, ...more);

beforeAll(async () => {
  [root, alone] = [smallCorpus(), scratch()];
  await succeed(flags(alone));
});

function expectSameRun(exp, reference = alone) {
  for (const [split, name] of [
    ['train', 'grad_norm'],
    ['train', 'loss'],
    ['valid', 'masked_loss'],
    ['valid', 'label_entropy'],
  ]) {
    const [actual, expected] = [exp, reference].map((folder) => records(folder, split).map((record) => record[name]));
    expectClose(actual, expected, { name });
  }
  expectClose(allWeights(lastCheckpoint(exp)), allWeights(lastCheckpoint(reference)), { tolerance: 1e-5 });
  const expected = tensorsOf(lastCheckpoint(reference));
  for (const [name, values] of tensorsOf(lastCheckpoint(exp)))
    expectClose(values, expected.get(name), { name, floor: 1e-4 });
}

test('two ranks give the labels, weights and gradient norms of one, with a log each', async () => {
  const exp = scratch();
  await succeed(flags(exp, '--ranks', 2));
  expectSameRun(exp);
  const labels = (folder) => fs.readFileSync(join(folder, 'iteration-1/labels/train.km'), 'utf8');
  expect(labels(exp)).toBe(labels(alone));
  expect(fs.readdirSync(join(exp, 'logs'))).toEqual(['rank-0.log', 'rank-1.log']);
});

test('a run stopped on two ranks continues on one, with the same audio in each update', async () => {
  const [exp, reference] = [scratch(), scratch()];
  const plain = (folder) => quickFlags(root, folder, ...SMALL, '--max-updates', 40);
  const running = start([...plain(exp), '--ranks', '2']);
  await untilUpdate(exp, 2, running);
  // One rank's signal is enough to stop them all at the same update.
  process.kill(pidOfRank(exp, 1), 'SIGTERM');
  expectRefusal(await running.ended, 75, 'another rank was asked to stop');
  expect(steps(exp)[0]).toBeLessThan(40);
  await succeed([...plain(exp), '--ranks', '1']);
  await succeed([...plain(reference), '--seconds-per-update', '2']);
  expectSameRun(exp, reference);
});

test('on one machine the ranks listen on loopback only, and a dead one ends the others', async () => {
  const exp = scratch();
  const running = start(flags(exp, '--ranks', 2, '--max-updates', 100_000));
  await untilUpdate(exp, 1, running);
  const pids = [0, 1].map((rank) => pidOfRank(exp, rank));
  const links = pids.flatMap(socketsOf);
  const listening = ['tcp', 'tcp6']
    .flatMap((table) => fs.readFileSync(`/proc/net/${table}`, 'utf8').trim().split('\n').slice(1))
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => fields[3] === '0A' && links.includes(`socket:[${fields[9]}]`));
  expect(listening.length).toBeGreaterThan(0);
  expect(new Set(listening.map((fields) => fields[1].split(':')[0]))).toEqual(new Set(['0100007F']));

  process.kill(pids[1], 'SIGKILL');
  expectRefusal(await running.ended, 1, 'Rank 1 was killed by SIGKILL');
  expect(isAlive(pids[0])).toBe(false);
});

function socketsOf(pid) {
  return fs.readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return [fs.readlinkSync(`/proc/${pid}/fd/${fd}`)];
    } catch {
      return [];
    }
  });
}

test('a rank that stops answering ends the others within the time-out', async () => {
  const exp = scratch();
  const running = start(flags(exp, '--ranks', 2, '--max-updates', 100_000, '--rank-timeout', 8));
  await untilUpdate(exp, 1, running);
  const frozen = pidOfRank(exp, 1);
  process.kill(frozen, 'SIGSTOP');
  expectRefusal(await running.ended, 1, /Rank 0 lost contact with another rank \((Timed out|Application timeout)/);
  await until(() => !isAlive(frozen));
});

test('a loss that is not finite on one rank makes both skip that update', async () => {
  const corpus = smallCorpus();
  const runs = [scratch(), scratch()].map((exp, i) =>
    quickFlags(corpus, exp, ...SETTINGS, '--seconds-per-update', 2, '--ranks', i + 1),
  );
  for (const args of runs) await succeed([...args, '--stop-after', 'label']);
  // Finite samples, whose convolution is not.
  const samples = new Float32Array(32_000).map((_, t) => (t % 3 ? 3e38 : -3e38));
  put(join(corpus, 'train-small/0.wav'), wavBytes(samples, { float: true }));
  // Audio that is older than the manifests is not compared with them again.
  const later = new Date(Date.now() + 60_000);
  for (const args of runs) fs.utimesSync(join(args[3], 'manifests/train.entries'), later, later);
  for (const args of runs) expect((await succeed(args)).stderr).toMatch('its loss was not finite');

  const [one, two] = runs.map((args) => args[3]);
  expect(records(two).at(-1).skipped_updates).toBeGreaterThan(0);
  expect(records(two).map((record) => record.skipped_updates)).toEqual(
    records(one).map((record) => record.skipped_updates),
  );
  expectSameRun(two, one);
});

test('torchrun launches it', async (context) => {
  const torchrun = join(dirname(referencePython(context)), 'torchrun');
  const exp = scratch();
  const command = [
    torchrun,
    '--no-python',
    '--nproc-per-node=2',
    '--master-addr=127.0.0.1',
    '--master-port=29517',
    ...CLI,
  ];
  const { stdout } = await succeed(flags(exp), { command });
  expect(stdout.match(/Iteration 1/g)).toHaveLength(1);
  expect(pidOfRank(exp, 1)).toBeGreaterThan(0);
  expectSameRun(exp);
});

test('two torchrun agents meet again after a failure, though only one of them counts it', async (context) => {
  const torchrun = join(dirname(referencePython(context)), 'torchrun');
  const exp = scratch();
  const elastic =
    '--nnodes=2 --max-restarts=1 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:29520 --local-addr=127.0.0.1';
  const script = 'echo "restarts: $TORCHELASTIC_RESTART_COUNT"; exec "$@"';
  const command = [torchrun, '--no-python', ...elastic.split(' '), 'sh', '-c', script, 'sh', ...CLI];
  const agents = [0, 1].map(() => start(quickFlags(root, exp, ...SMALL, '--max-updates', 100_000), { command }));
  try {
    await untilUpdate(exp, 1, agents[0]);
    const first = [0, 1].map((rank) => pidOfRank(exp, rank));
    // Frozen, rank 0 does not fail: its agent starts it again only because the other asks to meet.
    process.kill(first[0], 'SIGSTOP');
    process.kill(first[1], 'SIGKILL');
    await until(() => agents.some(({ output }) => output.stderr.includes('SIGTERM: saving')), agents[0]);
    process.kill(first[0], 'SIGKILL');
    await until(() => first.every((pid, rank) => pidOfRank(exp, rank) !== pid), agents[0]);
    expect(agents.map(({ output }) => output.stdout.match(/restarts: \d/g)[1]).sort()).toEqual([
      'restarts: 0',
      'restarts: 1',
    ]);
  } finally {
    for (const { child } of agents) child.kill();
    await Promise.all(agents.map(({ ended }) => ended));
  }
});

test('a stop on one machine during labelling is a stop on the other', async () => {
  // So many classes that fitting them outlasts any delay in sending the signal.
  const exp = scratch();
  await succeed(quickFlags(smallCorpus(60), exp, '--num-classes', 5000, '--stop-after', 'manifest'));
  const where = {
    WORLD_SIZE: '2',
    LOCAL_RANK: '0',
    LOCAL_WORLD_SIZE: '1',
    MASTER_ADDR: '127.0.0.1',
    MASTER_PORT: '29521',
  };
  const machines = [0, 1].map((rank) => start(['--exp-dir', exp], { env: { ...where, RANK: `${rank}` } }));
  await until(() => fs.existsSync(join(exp, 'iteration-1/labels')), machines[0]);
  process.kill(pidOfRank(exp, 0), 'SIGTERM');
  expectRefusal(await machines[0].ended, 75, 'Stopped (SIGTERM). Run');
  expectRefusal(await machines[1].ended, 75, 'Stopped (another rank was asked to stop). Run');
  expect(fs.existsSync(join(exp, 'iteration-1/labels/labels.json'))).toBe(false);
});

test('mpirun launches it, and --ranks then starts no more', async (context) => {
  needs(context, findProgram('mpirun'), "Open MPI's mpirun");
  const exp = scratch();
  const command = ['mpirun', '--allow-run-as-root', '--oversubscribe', '-n', '2', ...CLI];
  expect((await succeed(flags(exp, '--ranks', 4), { command })).stderr).toMatch('--ranks 4 starts none');
  expect(fs.readdirSync(join(exp, 'logs'))).toHaveLength(2);
  expectSameRun(exp);
});

test('two machines, as network namespaces, train together', async (context) => {
  const [a, b] = ['a', 'b'].map((end) => `hubert-${process.pid}-${end}`);
  needs(context, spawnSync('ip', ['netns', 'add', a]).status === 0, 'root and iproute2, to make network namespaces');
  const ip = (words) => execFileSync('ip', words.split(' '));
  context.onTestFinished(() => {
    for (const name of [a, b]) spawnSync('ip', ['netns', 'delete', name]);
  });
  ip(`netns add ${b}`);
  ip(`-n ${a} link add wire type veth peer name wire netns ${b}`);
  for (const [i, name] of [a, b].entries()) {
    for (const words of [`addr add 10.77.0.${i + 1}/24 dev wire`, 'link set wire up', 'link set lo up'])
      ip(`-n ${name} ${words}`);
  }
  const exp = scratch();
  await Promise.all(
    [a, b].map((name, node) =>
      succeed(flags(exp, '--num-nodes', 2, '--node-rank', node, '--master-addr', '10.77.0.1'), {
        command: ['ip', 'netns', 'exec', name, ...CLI],
      }),
    ),
  );
  expect(pidOfRank(exp, 1)).toBeGreaterThan(0);
  expectSameRun(exp);
});

test('a rank that never comes is reported with what to check', async () => {
  const env = { RANK: '0', WORLD_SIZE: '2', LOCAL_RANK: '0', LOCAL_WORLD_SIZE: '2', MASTER_PORT: '29518' };
  expectRefusal(
    await run(flags(scratch(), '--rank-timeout', 1), { env }),
    1,
    /could not meet the others at 127.0.0.1:29518/,
  );
});
