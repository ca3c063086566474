import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MetricsLog, readMetrics } from '../../src/formats/metrics-log.js';
import { layout } from '../../src/support/layout.js';
import { referencePython, scratch } from '../support/helpers.js';

function logged(steps: number[], run = scratch(), resumedStep = 0) {
  const log = new MetricsLog(run, resumedStep);
  for (const step of steps) log.append({ step, split: 'train', loss: resumedStep + 1 / step });
  log.sync();
  log.close();
  return run;
}
const stepsOf = (run: string) => readMetrics(run).map(({ step }) => step);

test('a run with no log has no records', () => {
  expect(readMetrics(scratch())).toEqual([]);
});

test('records are the same in memory and after a restart, with null for what was not finite', () => {
  const run = scratch();
  const log = new MetricsLog(run, 0);
  log.append({ step: 1, split: 'train', loss: Number.NaN, grad_norm: Infinity, lr: 0.1, loss_scale: undefined });
  log.close();
  const expected = { step: 1, split: 'train', loss: null, grad_norm: null, lr: 0.1, time: expect.any(Number) };
  expect(log.records).toStrictEqual([expected]);
  expect(readMetrics(run)).toStrictEqual(log.records);
});

test('resuming drops what came after the checkpoint', () => {
  const run = logged([30, 40], logged([10, 20, 30]), 20);
  expect(readMetrics(run).map(({ loss }) => loss)).toEqual([1 / 10, 1 / 20, 20 + 1 / 30, 20 + 1 / 40]);
  expect(fs.readdirSync(join(layout.tensorboard(run), 'train'))).toHaveLength(1);
});

test('a log cut at any byte, and perhaps padded with zeros, keeps its whole records and can be continued', () => {
  const run = logged([1, 2, 3]);
  const whole = fs.readFileSync(layout.metrics(run));
  fc.assert(
    fc.property(fc.nat(whole.length), fc.nat(3), (length, zeros) => {
      const kept = whole.subarray(0, length);
      fs.writeFileSync(layout.metrics(run), Buffer.concat([kept, Buffer.alloc(zeros)]));
      const lines = kept.toString().match(zeros ? /}\n/g : /}/g)?.length ?? 0;
      expect(stepsOf(logged([4], run, 3))).toEqual([...[1, 2, 3].slice(0, lines), 4]);
    }),
    { numRuns: 25 },
  );
});

test('a log from a newer release is refused and left as it is', () => {
  const run = scratch();
  const text = '{"step":1,"split":"train","version":2}\n';
  fs.writeFileSync(layout.metrics(run), text);
  expect(() => new MetricsLog(run, 0)).toThrow(/format version 2.*Upgrade/);
  expect(fs.readFileSync(layout.metrics(run), 'utf8')).toBe(text);
});

const READ_EVENTS = `
import json, sys
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
runs = EventMultiplexer().AddRunsFromDirectory(sys.argv[1])
runs.Reload()
print(json.dumps({run: {tag: [[e.step, str(e.value), e.wall_time] for e in runs.Scalars(run, tag)]
                        for tag in tags['scalars']} for run, tags in runs.Runs().items()}))`;

test('TensorBoard reads the events of a resumed run', (context) => {
  const python = referencePython(context);
  const run = scratch();
  const first = new MetricsLog(run, 0);
  first.append({ step: 10, split: 'train', loss: 4.5, time: 100 });
  first.append({ step: 10, split: 'valid', loss: 4.25, note: 'text is left out', time: 101 });
  first.append({ step: 20, split: 'train', loss: 9, time: 102 });
  first.close();
  const second = new MetricsLog(run, 10);
  second.append({ step: 20, split: 'train', loss: Number.NaN, time: 103 });
  second.append({ step: 400_000, split: 'train', loss: 0.5, grad_norm: 1e60, time: 104.5 });
  second.close();

  const output = execFileSync(python, ['-c', READ_EVENTS, layout.tensorboard(run)], { stdio: 'pipe' });
  expect(JSON.parse(output.toString())).toEqual({
    train: {
      loss: [
        [10, '4.5', 100],
        [20, 'nan', 103],
        [400_000, '0.5', 104.5],
      ],
      grad_norm: [[400_000, 'inf', 104.5]],
    },
    valid: { loss: [[10, '4.25', 101]] },
  });
});
