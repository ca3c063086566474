import fs from 'node:fs';
import { basename, join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { readManifest } from '../../src/data/manifest.js';
import { abxProbe } from '../../src/evaluate/probes/abx.js';
import { listedItems, triphonesOf } from '../../src/evaluate/probes/abx-items.js';
import { ctcProbe } from '../../src/evaluate/probes/ctc.js';
import { divideByVoice } from '../../src/evaluate/probes/head.js';
import { HeldFeatures } from '../../src/evaluate/probes/held-features.js';
import { digestOf, type Passage, speakerOf } from '../../src/evaluate/probes/passages.js';
import { phoneProbe } from '../../src/evaluate/probes/phones.js';
import { type Probe, TooLittleError } from '../../src/evaluate/probes/probe.js';
import { bestOf } from '../../src/evaluate/probes/run.js';
import { prepareManifests } from '../../src/pipeline/manifest/manifest.js';
import { Random } from '../../src/support/random.js';
import { testContext } from '../support/engines.js';
import { fixture, recorder, scratch } from '../support/helpers.js';
import { toneCorpus } from './experiment.js';

const LETTERS = 'abcd';
const FRAMES_EACH = 4;

/** Twelve letters, no two alike in a row, each lasting 80 ms. */
const spoken = Array.from({ length: 24 }, (_, i) => {
  const random = new Random(i);
  let at = 0;
  const letters = Array.from({ length: 12 }, () => {
    at = (at + 1 + random.below(3)) % 4;
    return LETTERS[at];
  });
  const phones = letters.map((phone, k) => ({ phone, start: 2 * FRAMES_EACH * k, end: 2 * FRAMES_EACH * (k + 1) }));
  const samples = Float32Array.of(i);
  const passage = { name: `u${i}`, speaker: `s${i % 4}`, frames: 12 * FRAMES_EACH, phones };
  return { ...passage, digest: digestOf(samples), read: async () => samples } satisfies Passage;
});

/** Noise, with `strength` added in the channel that `channel` gives for the frame's letter. */
async function score(probe: Probe, strength: number, channel = (letter: number, _: Passage) => letter) {
  const width = 8;
  const of = (passage: Passage) => {
    const values = new Random('noise', passage.name).fillNormal(new Float32Array(passage.frames * width));
    for (let t = 0; t < passage.frames; t++) {
      const letter = LETTERS.indexOf(passage.phones?.[Math.floor(t / FRAMES_EACH)].phone as string);
      values[t * width + channel(letter, passage)] += strength;
    }
    return values;
  };
  const context = await testContext();
  const before = context.engine.memory().tensors;
  const scores = await probe.score({ width, of }, context);
  expect(context.engine.memory().tensors).toBe(before);
  return scores;
}

/** Each speaker puts the letters in channels of their own. */
const bySpeaker = (letter: number, { speaker }: Passage) => (letter + Number(speaker[1])) % 4;

describe('the phone probe', () => {
  const accuracy = async (...how: [number, typeof bySpeaker?]) =>
    (await score(phoneProbe(spoken, 1), ...how)).phoneAccuracy?.value as number;

  test('reaches the best accuracy that the features allow', async () => {
    // The chance that a normal variable of mean 2 exceeds three of mean 0.
    expect(Math.abs((await accuracy(2)) - 0.823)).toBeLessThan(0.05);
    expect(Math.abs((await accuracy(0)) - 0.25)).toBeLessThan(0.07);
  });

  test('gains nothing from what holds only for the speakers that it was fitted on', async () => {
    expect(await accuracy(10, bySpeaker)).toBeLessThan(0.1);
  });
});

test('no voice is on both sides, and neither side is empty', () => {
  const voices = fc.array(
    fc.record({ speaker: fc.constantFrom(...'pqrs'), frames: fc.integer({ min: 1, max: 3000 }) }),
    { minLength: 2 },
  );
  fc.assert(
    fc.property(voices, fc.nat(), (all, seed) => {
      const { fit, test, about } = divideByVoice(
        all.map((voice, i) => ({ ...spoken[0], ...voice, name: `${i}` })),
        seed,
      );
      expect([fit.length > 0, test.length > 0, fit.length + test.length]).toEqual([true, true, all.length]);
      const isShared = test.some(({ speaker }) => fit.some((other) => other.speaker === speaker));
      expect(isShared).toBe(about.includes('No speaker is held out'));
      expect(isShared).toBe(new Set(all.map(({ speaker }) => speaker)).size === 1);
    }),
  );
  expect(() => divideByVoice(spoken.slice(0, 1), 1)).toThrow(TooLittleError);
});

test('speakers are told from paths', () => {
  const paths = [
    'dev/84/121123/84-121123-0001.flac',
    '19_198_000000_000002.wav',
    'id10001/1zcI/00001.wav',
    'DR1\\FCJF0\\SA1.WAV',
    'a.wav',
  ];
  expect(paths.map(speakerOf)).toEqual(['84', '19', 'id10001', 'DR1/FCJF0', '']);
});

describe('the CTC probe', () => {
  test('learns to spell from features that hold the letters, and not from noise', async () => {
    const probe = ctcProbe(new Map(spoken.map((one) => [one, one.phones.map(({ phone }) => phone).join('')])), 1);
    const [clear, noise] = [(await score(probe, 20)).ctcCer, (await score(probe, 0)).ctcCer];
    expect(clear?.value).toBeLessThan(0.05);
    expect(noise?.value).toBeGreaterThan(0.4);
    expect(clear?.loss).toBeLessThan(noise?.loss as number);
  });

  test('ranks by its loss while no layer spells well', () => {
    const poor = [
      { value: 0.9, loss: 3 },
      { value: 1, loss: 2.8 },
    ];
    expect(bestOf('ctcCer', poor)).toBe(poor[1]);
    expect(bestOf('ctcCer', [...poor, { value: 0.5, loss: 3.5 }]).value).toBe(0.5);
  });
});

describe('ABX', () => {
  let expDir: string;
  beforeAll(async () => {
    const corpus = await toneCorpus();
    expDir = corpus.expDir;
    await prepareManifests({ ...corpus, dataset: 'folder' }, recorder());
  });
  const itemsIn = (path: string, monitor = recorder()) =>
    listedItems(path, [readManifest(expDir, 'train')], { seconds: Infinity, seed: 1 }, monitor);
  const saved = (text: string) => {
    const path = join(scratch(), 'a.item');
    fs.writeFileSync(path, text);
    return path;
  };

  test('gives the errors of fastabx', async () => {
    const { within, across, features } = JSON.parse(fs.readFileSync(fixture('abx/features.json'), 'utf8'));
    const of = ({ name }: Passage) => Float32Array.from(features[basename(name, '.wav')].split(' '));
    const scores = await abxProbe(await itemsIn(fixture('abx/items.item')), 1).score(
      { width: 3, of },
      await testContext(),
    );
    expect(scores).toEqual({
      abxWithin: { value: expect.closeTo(within, 6) },
      abxAcross: { value: expect.closeTo(across, 6) },
    });
  });

  test('of triphones tells a code that speakers share from one that they do not', async () => {
    const probe = abxProbe(triphonesOf(spoken), 1);
    expect(await score(probe, 50)).toEqual({ abxWithin: { value: 0 }, abxAcross: { value: 0 } });
    const { abxWithin, abxAcross } = await score(probe, 50, bySpeaker);
    expect([abxWithin?.value, (abxAcross?.value as number) > 0.4]).toEqual([0, true]);
  });

  test('of a large set takes a sample, and comes to about the same', async () => {
    const items = triphonesOf(spoken.map((one, i) => ({ ...one, speaker: `s${i % 8}` })));
    const [all, sampled] = [abxProbe(items, 1), abxProbe(items, 1, 0)];
    const cells = (probe: Probe) => Number(probe.about.abxAcross?.match(/[\d,]+/)?.[0].replace(',', ''));
    expect(cells(sampled)).toBeLessThan(cells(all));
    expect((await score(sampled, 2)).abxAcross?.value).toBeCloseTo((await score(all, 2)).abxAcross?.value as number, 1);
  });

  test('of one speaker has no score across speakers', async () => {
    const probe = abxProbe(triphonesOf(spoken.map((one) => ({ ...one, speaker: 'ann' }))), 1);
    expect(Object.keys(await score(probe, 50))).toEqual(['abxWithin']);
  });

  test('reads items with no header, or with their columns in any order', async () => {
    const row = ['tone1', '0.1', '0.2', 'A', 'P', 'Q', 'ann'];
    const header = ['#file', 'onset', 'offset', '#phone', 'prev-phone', 'next-phone', 'speaker'];
    const expected = [{ firstFrame: 5, frames: 5, phone: 'A', context: 'P Q', speaker: 'ann' }];
    expect(await itemsIn(saved(row.join(' ')))).toMatchObject(expected);
    await fc.assert(
      fc.asyncProperty(
        fc.shuffledSubarray([...row.keys()], { minLength: 7 }),
        fc.constantFrom(' ', '\t'),
        async (order, gap) => {
          const text = [header, row].map((fields) => order.map((i) => fields[i]).join(gap)).join('\r\n');
          expect(await itemsIn(saved(text))).toMatchObject(expected);
        },
      ),
      { numRuns: 15 },
    );
  });

  test('says how many items it leaves out', async () => {
    const monitor = recorder();
    await itemsIn(saved('tone1 0.1 0.2 A P Q s\ntone1 9 9.1 A P Q s\nother 0 1 A P Q s'), monitor);
    expect(monitor.messages('warning')).toEqual([expect.stringContaining('leaves out 2 of the 3 items')]);
  });

  test.each([
    ['', /lists no items/],
    ['#file onset offset #phone', /line 1: the header has no prev-phone/],
    ['tone1 0.1 0.2 A P Q s\ntone1 0.1 0.2 A', /line 2: this has 4 fields, not 7/],
    ['tone1 100 200 A P Q s', /from 0 to 3 s/],
    ['other 0.1 0.2 A P Q s', /No item .* "other"/],
  ])('names the fault of an item file (%#)', async (text, message) => {
    await expect(itemsIn(saved(text))).rejects.toThrow(message);
  });
});

test('features are computed once, in as many passes as memory needs', async () => {
  const passes: number[][] = [];
  const encode = async ([i]: Float32Array, wanted: readonly number[]) => {
    passes.push([i, ...wanted]);
    return wanted.map((layer) => Float32Array.of(10 * i + layer));
  };
  const [source, layerBytes] = [{ width: 1, layers: [0, 1, 2], encode }, 4 * 2 * spoken[0].frames];
  const held = new HeldFeatures(source, [spoken[1], spoken[2], { ...spoken[2] }], 2 * layerBytes);
  held.offer(
    Float32Array.of(1),
    [10, 11, 12].map((x) => Float32Array.of(x)),
  );
  const seen = [];
  for await (const [, { of }] of held.eachLayer(recorder())) seen.push(...of(spoken[1]), ...of(spoken[2]));
  expect(seen).toEqual([10, 20, 11, 21, 12, 22]);
  expect(passes).toEqual([
    [2, 0, 1],
    [1, 2],
    [2, 2],
  ]);
  expect(() => new HeldFeatures(source, spoken, layerBytes)).toThrow(/Lower --max-minutes/);
});
