// Set-up on machines that lack things, made of a PATH with stand-ins for the installer, the compiler and nvidia-smi.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { chooseEngine } from '../../src/engine/choose.js';
import { parseGpus } from '../../src/engine/torch/setup/gpus.js';
import type { Installation } from '../../src/engine/torch/setup/installation.js';
import { testEngine } from '../support/engines.js';
import { recorder, scratch } from '../support/helpers.js';
import { expectRefusal, quickFlags, run, smallCorpus, start, succeed, until } from '../support/runs.js';

let real: Installation;
beforeAll(async () => {
  real = (await chooseEngine({ engine: 'torch', device: 'cpu' }, {}, recorder())).installation;
});

/** A machine with only these shell scripts on its PATH, and an empty cache whose path has a space. */
function machineWith(scripts: Record<string, string>) {
  const [bin, cache] = [scratch(), join(scratch(), 'my cache')];
  for (const [name, body] of Object.entries(scripts)) {
    fs.writeFileSync(join(bin, name), `#!/bin/sh\nPATH=/usr/bin:/bin\necho ${name} "$@" >>"${bin}/calls"\n${body}\n`, {
      mode: 0o755,
    });
  }
  const unset = {
    CXX: '',
    MAMBA_EXE: '',
    CONDA_EXE: '',
    HUBERT_PRETRAIN_LIBTORCH: '',
    CUDA_VISIBLE_DEVICES: undefined,
  };
  const calls = () => (fs.existsSync(join(bin, 'calls')) ? fs.readFileSync(join(bin, 'calls'), 'utf8') : '');
  return {
    bin,
    cache,
    calls,
    env: { ...unset, PATH: bin, HUBERT_PRETRAIN_CACHE: cache, HUBERT_PRETRAIN_KERNELS: 'aten' },
  };
}

// They hand over what the real ones made for the other tests.
const installer = (before = '') => `${before}\nln -s "${dirname(real.libtorch.libraries)}" "$4"`;
const compiler = () => `for word; do [ "$last" = -o ] && cp "${real.addon}" "$word"; last=$word; done; true`;
const card = (name, capability, driver) => `echo "${name}, ${capability}, ${driver}, 40960"`;

test('a missing compiler or installer is named, before anything is fetched', async () => {
  const bare = machineWith({ micromamba: '' });
  expectRefusal(await run(['setup'], bare), 1, /needs a C\+\+ compiler.*Install g\+\+/);
  expect(bare.calls()).toBe('');
  expectRefusal(
    await run(['setup'], machineWith({ 'g++': '' })),
    1,
    /none of micromamba, mamba, conda and pip.*--libtorch/,
  );
  expectRefusal(await run(['setup', '--libtorch', scratch()], bare), 2, 'is not libtorch');
  const base = quickFlags(smallCorpus(1), scratch(), '--model-name', 'base');
  expectRefusal(await run(base, bare), 1, /C\+\+ compiler.*--engine tfjs/);
});

test('a failed installation quotes its cause and keeps its output', async () => {
  const machine = machineWith({ 'g++': '', micromamba: 'echo solving; echo "critical: no route to host" >&2; exit 1' });
  expectRefusal(await run(['setup'], machine), 1, /failed \(critical: no route to host\).*setup.log/);
  expect(fs.readdirSync(join(machine.cache, 'libtorch'))).toEqual([]);
});

test('set-up survives being killed, runs once when started twice, and then needs neither installer nor compiler', async () => {
  const pause =
    'if [ ! -e "$(dirname "$0")/paused" ]; then mkdir "$4" "$(dirname "$0")/paused"; exec sleep 600; fi; sleep 1';
  const machine = machineWith({ 'g++': compiler(), micromamba: installer(pause) });
  const first = start(['setup'], { ...machine, detached: true });
  await until(() => fs.existsSync(join(machine.bin, 'paused')), first);
  process.kill(-first.child.pid, 'SIGKILL');
  await first.ended;

  const both = await Promise.all([0, 1].map(() => succeed(['setup'], machine)));
  expect(both[0].stdout).toBe(both[1].stdout);
  expect(machine.calls().match(/^micromamba/gm)).toHaveLength(2);
  expect(machine.calls().match(/collectives\.cc/g)).toHaveLength(1);
  expect(fs.readdirSync(join(machine.cache, 'libtorch'))).toHaveLength(1);

  const offline = { env: { ...machine.env, PATH: '' } };
  const { stderr } = await succeed(quickFlags(smallCorpus(1), scratch(), '--max-updates', 1), offline);
  expect(stderr).toMatch('Computing with libtorch');
});

test('with no GPU, asking for one is an error, not a run on the CPU', async () => {
  const root = smallCorpus(1);
  for (const flags of [
    ['--device', 'cuda'],
    ['--gpus', 2],
  ]) {
    expectRefusal(await run(quickFlags(root, scratch(), ...flags), machineWith({})), 2, 'no NVIDIA GPU is visible');
  }
});

test('beside a GPU, the build that suits it is fetched, and the CPU is not used in its place', async () => {
  const python3 = 'case "$*" in *install*) exit 1;; *--version) exit 0;; esac; exit 1';
  for (const [smi, torch] of [
    [card('NVIDIA H100', '9.0', '580.65.06'), '2.11'],
    [card('NVIDIA A100', '8.0', '535.104.05'), '2.10'],
    [card('Tesla V100', '7.0', '580.65.06'), '2.10'],
  ]) {
    const machine = machineWith({ 'g++': '', micromamba: '', python3, 'nvidia-smi': smi });
    expectRefusal(
      await run(quickFlags(smallCorpus(1), scratch(), '--model-name', 'base'), machine),
      1,
      `Installing torch ${torch} from PyPI failed`,
    );
    expect(machine.calls()).toContain(`torch==${torch}.*`);
  }
  const old = machineWith({ 'g++': '', 'nvidia-smi': card('Tesla V100', '7.0', '535.1') });
  expectRefusal(await run(quickFlags(smallCorpus(1), scratch(), '--precision', 'bf16'), old), 2, 'V100 has no bf16');
});

test("nvidia-smi's table is read whatever else it prints", () => {
  const gpu = fc.record({
    name: fc.stringMatching(/^\w[\w -]*\w$/),
    capability: fc.integer({ min: 30, max: 129 }),
    driver: fc.nat(999),
  });
  fc.assert(
    fc.property(fc.array(gpu), (gpus) => {
      const table = gpus.map(
        ({ name, capability, driver }) => `${name}, ${capability / 10}, ${driver}.65.06, [N/A]\r\n`,
      );
      expect(parseGpus(`WARNING: infoROM is corrupted\n${table.join('')}`)).toMatchObject(
        gpus.map((g) => ({ ...g, capability: g.capability / 10 })),
      );
    }),
  );
});

test('whatever is given to the binding, a native failure is a JavaScript error', async () => {
  const { aten } = await testEngine();
  aten.scopes.run(() => {
    const x = aten.upload(new Float32Array(6), [2, 3]);
    expect(() => aten.op('mm', x, x)).toThrow(/mm: .*cannot be multiplied/);
    expect(() => aten.op('no_such_operator', x)).toThrow(/no_such_operator/);
    expect(() => aten.op('narrow', x, 'zero', 0, 1)).toThrow(/for 'dim'/);
    expect(() => aten.upload(new Float32Array(5), [2, 3])).toThrow(/24 bytes, not 20/);
    expect(() => aten.addon.describe(2 ** 40)).toThrow(/after it was freed/);
    expect(() => aten.gradients(x, x, [x])).toThrow(/require grad/);
  });
});

test('`exec` runs a script in which the engine loads, and passes on its flags and exit status', async () => {
  const script = `import('${new URL('../../dist/engine/open.js', import.meta.url)}').then(async ({ openEngine }) => {
    console.log((await openEngine({ engine: 'torch', device: 'cpu' })).info.engine, process.argv[1]); process.exitCode = 7; })`;
  const result = await run(['exec', '--device', 'cpu', process.execPath, '-e', script, '--', '--help'], {
    env: { LD_LIBRARY_PATH: '' },
  });
  expect(result).toMatchObject({ status: 7, stdout: 'torch --help\n' });
});
