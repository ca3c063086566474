// --untranscribed: a teacher writes the text of speech that has none, and its most confident stretches are trained on.

import { join, relative, resolve } from 'node:path';
import { BadAudioError } from '../../audio/audio-file.js';
import { readSpan } from '../../audio/read.js';
import { audioOfEntry, type BuiltEntry, buildEntries } from '../../data/corpus/build.js';
import { sharedWith, stretchKey } from '../../data/corpus/same-audio.js';
import { listUtterances } from '../../data/sources/list.js';
import { renamed } from '../../data/sources/source.js';
import { type Gathered, stampedKeys } from '../../data/transcripts/gather.js';
import { placeOf } from '../../data/transcripts/source.js';
import type { TranscribedEntry } from '../../data/transcripts/targets.js';
import { textOf } from '../../decode/index.js';
import { meanConfidence } from '../../decode/words.js';
import type { Context } from '../../engine/context.js';
import { planBatches } from '../../model/batches.js';
import { framesToSpell, normalizeText, unknownTokens, type Vocabulary } from '../../model/vocabulary.js';
import { MAX_WINDOW_SAMPLES } from '../../model/windows.js';
import type { FinetuneSettings } from '../../settings/finetune.js';
import { hashOf } from '../../support/digest.js';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { frameCount, SAMPLE_RATE, samplesIn } from '../../support/frames.js';
import { appendBatch, readBatches } from '../../support/journal.js';
import { layout } from '../../support/layout.js';
import { stampOf } from '../../support/paths.js';
import { limitsFor } from '../extract/plan.js';
import { reportLeftOut } from '../inference/audio-inputs.js';
import { openDecoding, withRecogniser, wordsIn } from '../inference/listen.js';
import { lineageOf } from '../lineage.js';

type Options = Pick<FinetuneSettings, 'expDir' | 'lm' | 'confidentShare' | 'maxSeconds' | 'secondsPerPiece'> & {
  untranscribed: string;
  teacher: string;
};

interface Heard {
  key: string;
  text: string;
  confidence: number;
}

/** This many are decoded together, and sorted by length. */
const GROUP = 64;

/** Entries to train on beside those of `data`, named from the same root. None shares audio with either of its splits. */
export async function labelWithTeacher(
  options: Options,
  data: Gathered,
  context: Context,
): Promise<TranscribedEntry[]> {
  const { untranscribed, teacher, confidentShare } = options;
  const { train, valid } = data.splits;
  const vocabulary = data.vocabulary as Vocabulary;
  const seen = lineageOf(teacher, {}, context)?.trainedOn(valid.entries)?.finetuning;
  if (seen) {
    const message = `The teacher was fine-tuned on ${formatCount(seen, 'validation utterance')}, so validation will flatter its student.`;
    context.report({ type: 'warning', message });
  }
  const { root, pieces: all } = await piecesOf(options, train.root, context);
  const known = sharedWith(all, [...train.entries, ...valid.entries]);
  const longest = Math.min(MAX_WINDOW_SAMPLES, SAMPLE_RATE * options.maxSeconds);
  const pieces = all.filter((entry) => !known.has(entry) && entry.samples <= longest);
  const heard = await hear(pieces, root, options, context);

  const written = pieces.flatMap((entry) => {
    const { text: raw = '', confidence = 0 } = heard.get(stretchKey(entry)) ?? {};
    const text = normalizeText(raw, vocabulary);
    const isSpelt =
      unknownTokens([text], vocabulary).length === 0 && framesToSpell(text, vocabulary) <= frameCount(entry.samples);
    return text && isSpelt ? { entry: { ...entry, text }, confidence } : [];
  });
  // A share, since a weak teacher is sure of nothing and an overfitted one of everything.
  const ranked = written.toSorted((a, b) => b.confidence - a.confidence);
  const confident = new Set(ranked.slice(0, Math.ceil(confidentShare * ranked.length)));
  const kept = written.filter((item) => confident.has(item)).map(({ entry }) => entry);
  if (kept.length === 0) {
    const reason =
      pieces.length === 0
        ? `${untranscribed} has no speech that lacks a transcript. Name other audio`
        : `${teacher} wrote nothing in the transcripts' letters for ${untranscribed}. Name a better --teacher`;
    throw new PretrainError(`${reason}, or give --untranscribed none.`);
  }
  const [whole, part] = [pieces, kept].map((entries) => formatDuration(samplesIn(entries) / SAMPLE_RATE));
  const message =
    `Model-labelled speech: ${teacher} transcribed ${whole} of ${untranscribed}. ` +
    `The most confident ${part}, in ${formatCount(kept.length, 'stretch')}, will be trained on.`;
  context.report({ type: 'note', message });
  return kept.map((entry) => renamed(entry, (name) => relative(train.root, resolve(root, name))));
}

/** The source's training audio, with long recordings cut at their pauses. */
async function piecesOf(
  { untranscribed, expDir }: Options,
  trainRoot: string,
  monitor: Monitor,
): Promise<{ root: string; pieces: BuiltEntry[] }> {
  const run = layout.run(expDir, 'finetune');
  const listing = await listUtterances(placeOf(untranscribed, 'train', { expDir }), false, monitor);
  const { root } = listing;
  const utterances = listing.utterances.filter(({ split }) => !split);
  // Recordings that are transcribed in part have been converted already.
  const keyOf = stampedKeys(root === trainRoot ? 'train' : 'untranscribed', root);
  const [{ entries, leftOut }] = await buildEntries(
    [{ ...listing, utterances, keyOf, cutsAtPauses: true }],
    run,
    monitor,
  );
  reportLeftOut({ root, utterances: [], leftOut }, monitor);
  return { root, pieces: [...new Map(entries.map((entry) => [stretchKey(entry), entry])).values()] };
}

/** By each piece's key. A call that was stopped has left what it heard in a journal. */
function hear(
  pieces: readonly BuiltEntry[],
  root: string,
  options: Options,
  context: Context,
): Promise<Map<string, Heard>> {
  const { expDir, teacher, lm } = options;
  const run = layout.run(expDir, 'finetune');
  const limits = limitsFor(context.engine.info.device, options.secondsPerPiece);
  return withRecogniser({ checkpoint: teacher }, context, async (model) => {
    const journal = join(
      layout.modelLabelling(run),
      hashOf([model.source, stampOf(model.source), lm, lm && stampOf(lm)]),
    );
    const heard = new Map(Array.from(readBatches<Heard>(journal), (item) => [item.key, item]));
    const decoding = await openDecoding({ lm: lm ?? undefined }, context);
    const left = pieces.filter((entry) => !heard.has(stretchKey(entry)));
    const progress = (): void =>
      context.report({ type: 'progress', task: 'Transcribing', done: heard.size, total: pieces.length, unit: 'files' });
    for (let first = 0; first < left.length; first += GROUP) {
      for (const batch of planBatches(await decoded(left.slice(first, first + GROUP), run, root, context), limits)) {
        await stopIfAsked(context);
        const items: Heard[] = [];
        for (const [row, logits] of (await model.computeAll(batch.map(({ waveform }) => waveform))).entries()) {
          const words = await wordsIn([logits], model.vocabulary, decoding);
          items.push({ key: batch[row].key, text: textOf(words), confidence: meanConfidence(words) });
        }
        appendBatch(
          journal,
          items.map((item) => ({ ...item, labelled_by: 'model' })),
        );
        for (const item of items) heard.set(item.key, item);
        progress();
      }
    }
    return heard;
  });
}

async function decoded(
  pieces: readonly BuiltEntry[],
  run: string,
  root: string,
  monitor: Monitor,
): Promise<{ key: string; waveform: Float32Array; samples: number }[]> {
  const clips = [];
  for (const entry of pieces) {
    try {
      const { offset = 0, samples } = entry;
      const waveform = await readSpan({ ...audioOfEntry(run, root, entry), offset, samples });
      clips.push({ key: stretchKey(entry), waveform, samples });
    } catch (error) {
      if (!(error instanceof BadAudioError)) throw error;
      monitor.report({ type: 'warning', message: error.message });
    }
  }
  return clips;
}
