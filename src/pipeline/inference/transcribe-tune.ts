// Tunes a language model's weights on transcribed speech, whose logits are computed once and kept in memory.

import { type DecodeOptions, textOf, withDefaults } from '../../decode/index.js';
import { tuneWeights, type Weights } from '../../decode/tune.js';
import { splitWords } from '../../decode/words.js';
import { countErrors } from '../../evaluate/error-rate.js';
import { normalizeText } from '../../model/vocabulary.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatCount, formatPercent } from '../../support/format.js';
import type { Spoken } from './audio-inputs.js';
import { listenToEach, wordsIn } from './listen.js';
import type { Recogniser } from './recogniser.js';

/** Two numbers need no more. The second limit is for vocabularies of thousands of characters. */
const [MAX_UTTERANCES, MAX_LOGIT_BYTES] = [500, 1e9];

interface Tuned {
  weights: Weights;
  /** The sample's text, with those weights. */
  heard: Map<Spoken, string>;
  /** By path. They have been reported. */
  unreadable: Set<string>;
}

export async function tuneOnSample(
  inputs: readonly Spoken[],
  model: Recogniser,
  decoding: DecodeOptions,
  monitor: Monitor,
): Promise<Tuned> {
  const { vocabulary } = model;
  const sample = inputs.filter((_, i) => i % Math.ceil(inputs.length / MAX_UTTERANCES) === 0);
  const kept = new Map<Spoken, Float32Array[]>();
  let bytes = 0;
  const { failed } = await listenToEach('Listening', sample, monitor, async (input, { logits }) => {
    if (bytes > MAX_LOGIT_BYTES) return;
    const windows: Float32Array[] = [];
    for await (const window of logits(model)) windows.push(window);
    bytes += windows.reduce((sum, { byteLength }) => sum + byteLength, 0);
    kept.set(input, windows);
  });

  // In a script without spaces, the errors that count are those of characters.
  const spaced = (text: string): string => splitWords(normalizeText(text, vocabulary)).join(' ');
  const trials = new Map<Weights, Tuned['heard']>();
  const { lmWeight, wordScore } = withDefaults(decoding);
  const weights = await tuneWeights({ lmWeight, wordScore }, async (tried) => {
    monitor.report({ type: 'progress', task: 'Tuning', done: trials.size, unit: 'trials' });
    const heard: Tuned['heard'] = new Map();
    for (const [input, logits] of kept) {
      await stopIfAsked(monitor);
      heard.set(input, textOf(await wordsIn(logits, vocabulary, { ...decoding, ...tried })));
    }
    trials.set(tried, heard);
    const { wordErrors, words } = countErrors(
      [...heard].map(([{ text }, hypothesis]) => ({ reference: spaced(text), hypothesis: spaced(hypothesis) })),
    );
    monitor.report({ type: 'detail', message: `${flagsOf(tried)}: ${formatPercent(wordErrors / words)}` });
    return wordErrors;
  });
  if (kept.size > 0) {
    const message = `Best of ${trials.size} trials on ${formatCount(kept.size, 'utterance')}: ${flagsOf(weights)}`;
    monitor.report({ type: 'note', message });
  }
  return {
    weights,
    heard: trials.get(weights) as Tuned['heard'],
    unreadable: new Set(failed.map(({ audio }) => audio)),
  };
}

function flagsOf({ lmWeight, wordScore }: Weights): string {
  return `--lm-weight ${lmWeight} --word-score ${wordScore}`;
}
