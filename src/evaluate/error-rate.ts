// Word and character error rates, counted as jiwer counts them.
import { editDistance } from '../support/edit-distance.js';

/** Sums over utterances, so that batches and ranks add up. */
export interface ErrorCounts {
  wordErrors: number;
  words: number;
  characterErrors: number;
  characters: number;
}

/** Words are parted by white space. Characters are code points, with one space between words. Case is kept. */
export function countErrors(pairs: Iterable<{ reference: string; hypothesis: string }>): ErrorCounts {
  const counts = { wordErrors: 0, words: 0, characterErrors: 0, characters: 0 };
  for (const { reference, hypothesis } of pairs) {
    const [words, heardWords] = [reference, hypothesis].map((text) => text.match(/\S+/g) ?? []);
    const [characters, heardCharacters] = [words, heardWords].map((list) => [...list.join(' ')]);
    counts.wordErrors += editDistance(words, heardWords);
    counts.words += words.length;
    counts.characterErrors += editDistance(characters, heardCharacters);
    counts.characters += characters.length;
  }
  return counts;
}

/** As shares, which insertions can take above 1. Against an empty reference, each insertion counts as 1. */
export function errorRates(counts: ErrorCounts): { wer: number; cer: number } {
  return {
    wer: counts.wordErrors / Math.max(1, counts.words),
    cer: counts.characterErrors / Math.max(1, counts.characters),
  };
}
