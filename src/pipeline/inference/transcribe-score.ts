// Word and character error rates of a fine-tuned model on a transcribed set.
import { resolve } from 'node:path';
import type { OpenOptions } from '../../checkpoints/open.js';
import { quoteName } from '../../data/manifest.js';
import { hasManifests } from '../../data/manifest-snapshot.js';
import { openTranscribed } from '../../data/transcripts/snapshot.js';
import { readTranscribed } from '../../data/transcripts/source.js';
import type { Context } from '../../engine/context.js';
import { countErrors, type ErrorCounts, errorRates } from '../../evaluate/error-rate.js';
import { normalizeText } from '../../model/vocabulary.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { AtomicFile } from '../../support/files.js';
import { formatCount } from '../../support/format.js';
import { layout } from '../../support/layout.js';
import { transcribeFiles } from './transcribe.js';

export interface ScoreOptions extends OpenOptions {
  expDir?: string;
  /** By default, the experiment's. */
  checkpoint?: string;
  /** A folder or a table, as for fine-tuning. By default, what the experiment's fine-tuning validates on. */
  transcripts?: string;
  /** A table to write, with each utterance's text and what the model heard. */
  output?: string;
}

export interface RecognitionScores extends ErrorCounts {
  model: string;
  wer: number;
  cer: number;
  utterances: number;
  /** Those with no audio, no transcript, or audio that cannot be read. */
  leftOut: number;
}

/** Both the transcripts and the model's text are first normalised by the model's own rules. */
export async function scoreRecognition(options: ScoreOptions, context: Context): Promise<RecognitionScores> {
  const { expDir = 'exp', checkpoint = expDir, transcripts } = options;
  const { texts, leftOut } =
    transcripts === undefined ? validationSet(expDir) : await namedSet(transcripts, expDir, context);
  // Opened first, so that a place that cannot be written to costs no computing.
  const table = options.output === undefined ? undefined : new AtomicFile(options.output);
  try {
    const { files, failed, source, vocabulary } = await transcribeFiles(
      [...texts.keys()],
      { ...options, checkpoint },
      context,
    );
    if (files.length === 0)
      throw new PretrainError('None of the audio could be read, so there is nothing to score. Check its paths.');
    const pairs = files.map(({ audio, text }) => ({
      reference: normalizeText(texts.get(audio) as string, vocabulary),
      hypothesis: normalizeText(text, vocabulary),
    }));
    table?.write('path\treference\thypothesis\tword_errors\tcharacter_errors\n');
    for (const [i, pair] of table ? pairs.entries() : []) {
      const { wordErrors, characterErrors } = countErrors([pair]);
      table?.write(
        `${[quoteName(files[i].audio), pair.reference, pair.hypothesis, wordErrors, characterErrors].join('\t')}\n`,
      );
    }
    table?.commit();
    const counts = countErrors(pairs);
    return {
      model: source,
      ...errorRates(counts),
      ...counts,
      utterances: files.length,
      leftOut: leftOut + failed.length,
    };
  } finally {
    table?.discard();
  }
}

interface References {
  /** By the audio's path. */
  texts: Map<string, string>;
  leftOut: number;
}

function validationSet(expDir: string): References {
  const run = layout.run(expDir, 'finetune');
  if (!hasManifests(run))
    throw new UsageError(
      `${expDir} has no fine-tuning run to take a validation set from. Name a set after --transcripts.`,
    );
  const { manifest, texts } = openTranscribed(run, 'valid');
  return { texts: new Map(texts.map((text, i) => [resolve(manifest.root, manifest.name(i)), text])), leftOut: 0 };
}

async function namedSet(path: string, expDir: string, monitor: Monitor): Promise<References> {
  const { root, utterances, leftOut } = await readTranscribed(path, 'valid', { expDir }, monitor);
  if (leftOut.length > 0) {
    const [{ name, reason }] = leftOut;
    monitor.report({
      type: 'warning',
      message: `Left out ${formatCount(leftOut.length, 'utterance')}, such as ${resolve(root, name)}: ${reason}.`,
    });
  }
  return { texts: new Map(utterances.map(({ name, text }) => [resolve(root, name), text])), leftOut: leftOut.length };
}
