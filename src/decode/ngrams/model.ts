// A back-off n-gram model, as a trie in sorted arrays: 8 bytes for an n-gram of the highest order, 16 for any other.

export const [UNKNOWN, BEGIN, END] = ['<unk>', '<s>', '</s>'];
/** Their ids, which are the same in every model. */
export const [UNKNOWN_ID, BEGIN_ID, END_ID] = [0, 1, 2];

export function specialIds(): Map<string, number> {
  return new Map([UNKNOWN, BEGIN, END].map((word, id) => [word, id]));
}

export const MAX_ORDER = 10;
/** A JavaScript Map holds little more. */
export const MAX_DISTINCT_WORDS = 10_000_000;

/** The n-grams of one order, sorted by their first n − 1 words and then by the last. Values are log₁₀, as in ARPA. */
export interface Level {
  /** The id of each one's last word. */
  words: Uint32Array;
  probabilities: Float32Array;
  /** Empty at the highest order, as is `children`. */
  backoffs: Float32Array;
  /** What extends n-gram i lies in the next level from `children[i]` up to `children[i + 1]`. */
  children: Uint32Array;
}

/** The last word, the last two words and so on, each by its place in its level or −1, as far as they still matter. */
export type History = readonly number[];

export class LanguageModel {
  constructor(
    /** The file's name, for messages. */
    readonly name: string,
    /** By id, which is also a word's place in the first level. */
    readonly words: readonly string[],
    readonly levels: readonly Level[],
  ) {}

  get start(): History {
    return this.follow([], BEGIN_ID).history;
  }

  /** log₁₀ P(word | history), and the history that ends with the word. */
  follow(history: History, word: number): { score: number; history: History } {
    const { levels } = this;
    const next = [word];
    let score = levels[0].probabilities[word];
    for (let n = 0; n < history.length; n++) {
      const node = history[n];
      const child = node < 0 ? -1 : findChild(levels[n], levels[n + 1], node, word);
      if (child >= 0) score = levels[n + 1].probabilities[child];
      else if (node >= 0) score += levels[n].backoffs[node];
      next.push(child);
    }
    // The shorter the history, the more hypotheses of a search have the same one and can be merged.
    while (next.length > 0 && !this.matters(next.length - 1, next[next.length - 1])) next.pop();
    return { score, history: next };
  }

  /** log₁₀ P of each sentence, from <s> to </s>. */
  sentenceScores(sentences: readonly (readonly string[])[]): number[] {
    const ids = new Map(this.words.map((word, id) => [word, id]));
    return sentences.map((words) => {
      let [total, history] = [0, this.start];
      for (const word of [...words, END]) {
        const followed = this.follow(history, ids.get(word) ?? UNKNOWN_ID);
        [total, history] = [total + followed.score, followed.history];
      }
      return total;
    });
  }

  private matters(n: number, node: number): boolean {
    if (node < 0 || n === this.levels.length - 1) return false;
    const { backoffs, children } = this.levels[n];
    return backoffs[node] !== 0 || children[node] < children[node + 1];
  }
}

/** The place in `next` of the n-gram that extends `node` by `word`, or −1. */
export function findChild({ children }: Level, { words }: Level, node: number, word: number): number {
  let low = children[node];
  let high = children[node + 1];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (words[middle] === word) return middle;
    if (words[middle] < word) low = middle + 1;
    else high = middle;
  }
  return -1;
}

/** Room for `count` n-grams. */
export function emptyLevel(count: number, isHighest: boolean): Level {
  return {
    words: new Uint32Array(count),
    probabilities: new Float32Array(count),
    backoffs: new Float32Array(isHighest ? 0 : count),
    children: new Uint32Array(isHighest ? 0 : count + 1),
  };
}
