// The extract stage: features or units of a corpus, shared among the ranks, and taken up where it stopped.

import { join } from 'node:path';
import { getHeapStatistics } from 'node:v8';
import type { Context } from '../../engine/context.js';
import type { Ranks } from '../../engine/ranks.js';
import type { ExtractOptions } from '../../settings/inference.js';
import { groupBy } from '../../support/collections.js';
import { fingerprintOf } from '../../support/digest.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import { type Monitor, silent } from '../../support/events.js';
import { removeLeftoversOf } from '../../support/files.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { byRecording, listAudio, namedFiles, wholeInput } from '../inference/audio-inputs.js';
import { cutAtPauses } from '../inference/stretches.js';
import { type Tally, writeRounds } from './batches.js';
import { openExtractor } from './extractor.js';
import { isSharded, OutputFolder, refuseOtherModels, shapeOf } from './folder.js';
import { keepEarlierNames } from './names.js';
import { type Limits, limitsFor, planRounds } from './plan.js';
import { Digests, type Recording, recordingsOf } from './recording.js';
import { HIDDEN_FOLDER, type Store } from './store.js';
import { hasSeveralLayers } from './target.js';

export interface ExtractResult {
  /** In the order of the audio, with those that an earlier call had written. Empty for shards. */
  files: { audio: string; output: string }[];
  /** All that the output folder has. Present for formats that have shards. */
  shards?: string[];
  /** Recordings and shards that are missing or could not be read. The others are written all the same. */
  failed: { audio: string; reason: string }[];
}

type StageOptions = ExtractOptions & { limits?: Partial<Limits> };

/** As measured, with a third to spare. */
const HEAP_BYTES = { recording: 1200, entry: 800 };

/** Only rank 0's result is whole. The others give empty lists. */
export async function extractFeatures(options: StageOptions, context: Context): Promise<ExtractResult> {
  const { ranks, engine } = context;
  const shape = shapeOf(options);
  // Every rank would say the same of the inputs.
  const monitor = ranks.rank === 0 ? context : silent(context);
  const listed = await listAudio(options.audio, monitor, { segments: options.segments ?? undefined });
  let recordings = recordingsOf(
    listed.inputs,
    isSharded(shape.format) ? undefined : (name) => join(options.output, `${name}.${shape.format}`),
  );
  const extractor = await openExtractor({ ...options, units: shape.format !== 'npy' }, engine, monitor);
  try {
    refuseTooMany(recordings.length, extractor.taps.length);
    const folders = extractor.taps.map((tap) => {
      const path = hasSeveralLayers(options) ? join(options.output, `layer-${tap.layer}`) : options.output;
      return new OutputFolder(path, tap, shape, { rank: ranks.rank, overwrite: options.overwrite });
    });
    if (hasSeveralLayers(options)) refuseOtherModels(options.output, folders);
    const limits = { ...limitsFor(engine.info.device, options.secondsPerPiece), ...options.limits };
    const digests = new Digests();
    const stores = folders.map(({ store }) => store);
    keepEarlierNames(recordings, stores, digests);
    if (isSharded(shape.format) && options.segments === undefined)
      recordings = await withLongOnesCut(recordings, stores, options.output, { ranks, monitor }, digests);
    const rounds = await prepare({ options, recordings, folders, limits, digests }, context);
    for (const { description } of extractor.taps)
      context.report({ type: 'note', message: `Extracting ${description}` });

    const started = performance.now();
    const work = { extractor, folders, limits, digests, total: recordings.length, workers: options.workers };
    const tallies = await fromAll(ranks, await writeRounds(rounds, work, context));
    if (ranks.rank > 0) return { files: [], failed: [] };
    const result = await conclude(recordings, folders, tallies);
    const noun = result.shards ? 'recording' : 'file';
    context.report({ type: 'note', message: summary(recordings, tallies, noun, options.output, started) });
    return { ...result, failed: [...listed.failed, ...result.failed] };
  } finally {
    await extractor.close();
  }
}

/** A row is an utterance. A recording that the output already has whole stays so. Rank 0 finds the speech for all. */
async function withLongOnesCut(
  recordings: Recording[],
  stores: readonly Store[],
  output: string,
  { ranks, monitor }: { ranks: Ranks; monitor: Monitor },
  digests: Digests,
): Promise<Recording[]> {
  const fresh = recordings.filter(({ name }) => !stores.some(({ written }) => written.has(name)));
  const inputs = fresh.map(({ input }) => input);
  if (ranks.rank > 0) await ranks.barrier();
  const parts = await cutAtPauses(inputs, monitor, join(output, HIDDEN_FOLDER, 'speech'));
  if (ranks.rank === 0) await ranks.barrier();
  if (parts.every((part, i) => part === inputs[i])) return recordings;

  const stretches = parts.filter(({ segment }) => segment);
  const byPath = groupBy(stretches, (part) => wholeInput(part).path);
  const cut = recordingsOf(recordings.flatMap(({ input }) => byPath.get(input.path) ?? input));
  keepEarlierNames(cut, stores, digests);
  return cut;
}

/** The list of recordings, and each layer's record of them, are in memory. Better now than when the work is half done. */
function refuseTooMany(recordings: number, layers: number): void {
  const needed = recordings * (HEAP_BYTES.recording + layers * HEAP_BYTES.entry);
  if (needed < getHeapStatistics().heap_size_limit) return;
  throw new UsageError(
    `${formatCount(recordings, 'recording')} are too many for Node's heap. Give parts of the corpus an --output ` +
      `each, or set NODE_OPTIONS=--max-old-space-size=${Math.ceil(needed / 1e6)}.`,
  );
}

interface Job {
  options: ExtractOptions;
  recordings: readonly Recording[];
  folders: readonly OutputFolder[];
  limits: Limits;
  digests: Digests;
}

/** Gives what this rank has left to do in each round. Nothing is written until every rank has found no fault. */
async function prepare(
  { options, recordings, folders, limits, digests }: Job,
  context: Context,
): Promise<Recording[][][]> {
  const { ranks } = context;
  const warnings = folders.flatMap((folder) => folder.checkOrigin(recordings) ?? []);
  const ordered = byRecording(recordings);
  for (const [turn, recording] of ordered.entries()) recording.turn = turn;
  const whole = planRounds(ordered, limits);
  const plan = whole.flat().map((group) => fingerprintOf(group.map(({ name }) => name).join('\n')));
  if (new Set(await fromAll(ranks, fingerprintOf(`${plan} ${folders.map(({ origin }) => origin.id)}`))).size > 1) {
    throw new UsageError(
      'The ranks see different audio, models or outputs. Give all the same flags, on a shared disk.',
    );
  }

  let dealt = 0;
  const isLacking = (recording: Recording): boolean =>
    folders.filter((folder) => folder.lacks(recording, digests)).length > 0;
  const rounds = whole.map((groups) =>
    groups
      .filter(() => dealt++ % ranks.size === ranks.rank)
      .map((group) => group.filter(isLacking))
      .filter((group) => group.length > 0),
  );
  const left = rounds.flat(2).filter(({ problem }) => !problem);
  const inputs = [
    ...namedFiles(options.audio),
    options.codebook,
    options.segments ?? undefined,
    ...left.map(({ input }) => input.file),
  ];
  for (const folder of folders)
    folder.checkFiles(
      left.filter((recording) => folder.lacks(recording, digests)),
      inputs,
    );
  await ranks.barrier();

  removeLeftoversOf(folders.flatMap(({ store }) => left.flatMap(({ name }) => store.fileOf(name) ?? [])));
  if (ranks.rank === 0) {
    for (const message of warnings) context.report({ type: 'warning', message });
    for (const folder of folders) folder.claim();
  }
  await ranks.barrier();
  return rounds;
}

async function conclude(
  recordings: readonly Recording[],
  folders: readonly OutputFolder[],
  tallies: readonly Tally[],
): Promise<ExtractResult> {
  const reasons = new Map(tallies.flatMap(({ failed }) => failed));
  const result: ExtractResult = { files: [], failed: [] };
  for (const { store } of folders) {
    const shards = await store.seal();
    if (shards) result.shards = [...(result.shards ?? []), ...shards];
  }
  for (const { input, name, position } of recordings) {
    const reason = reasons.get(position);
    if (reason !== undefined) result.failed.push({ audio: input.path, reason });
    for (const { path, store } of reason === undefined ? folders : []) {
      const output = store.fileOf(name);
      if (output) result.files.push({ audio: input.path, output });
      else if (!store.written.has(name)) {
        throw new PretrainError(`Another rank's units did not reach ${path}. Put --output on a disk that all share.`);
      }
    }
  }
  return result;
}

function summary(all: readonly Recording[], tallies: Tally[], noun: string, output: string, started: number): string {
  const sum = (of: (tally: Tally) => number): number => tallies.reduce((total, tally) => total + of(tally), 0);
  const written = sum((tally) => tally.written);
  const earlier = all.length - written - sum(({ failed }) => failed.length);
  if (earlier === all.length) return `Nothing is left to do: ${formatCount(earlier, noun)} had been written before.`;
  const seconds = [sum(({ samples }) => samples) / SAMPLE_RATE, (performance.now() - started) / 1000];
  const [length, time] = seconds.map(formatDuration);
  const kept = earlier > 0 ? ` ${formatCount(earlier)} had been written before.` : '';
  return `Wrote ${formatCount(written, noun)} to ${output}: ${length} of audio in ${time}.${kept}`;
}

/** Every rank's small JSON value, in the order of the ranks, however long some take to get here. */
async function fromAll<T>(ranks: Ranks, value: T): Promise<T[]> {
  if (ranks.size === 1) return [value];
  await ranks.barrier();
  const own = Buffer.from(JSON.stringify(value));
  const lengths = await ranks.sum(Array.from({ length: ranks.size }, (_, r) => (r === ranks.rank ? own.length : 0)));
  const parts = lengths.map((length, r) => (r === ranks.rank ? own : Buffer.alloc(length)));
  const bytes = await ranks.sum([...Buffer.concat(parts)]);
  return lengths.map((length) => JSON.parse(Buffer.from(bytes.splice(0, length)).toString()));
}
