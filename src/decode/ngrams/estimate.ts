// Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), with no pruning, as lmplz computes it.
import { BEGIN_ID, END_ID, emptyLevel, type Level } from './model.js';

/** What is taken off a count of 0, 1, 2, and 3 or more. */
type Discounts = number[];

/** For an order whose counts are too few or too regular to tell: those of lmplz's --discount_fallback. */
const FALLBACK_DISCOUNTS = [0, 0.5, 1, 1.5];
/** ARPA's stand-in for the probability of <s>, which is never predicted. */
const NEVER = -99;

interface Counted extends Level {
  counts: Uint32Array;
  /** Where each n-gram without its first word lies in the level before. */
  suffixes: Uint32Array;
}

/**
 * `tokens` are the ids of sentences' words, each sentence between <s> and </s>. Every id below `size` but <unk> occurs.
 * `guessed` lists the orders that took fallback discounts. `pause` is awaited between the long steps.
 */
export async function estimate(
  tokens: Uint32Array,
  size: number,
  order: number,
  pause: () => Promise<void>,
): Promise<{ levels: Level[]; guessed: number[] }> {
  const levels = await countNgrams(tokens, size, order, pause);
  const guessed: number[] = [];
  for (const [n, level] of levels.entries()) {
    await pause();
    const discounts = discountsOf(level.counts);
    if (!discounts) guessed.push(n + 1);
    if (n > 0) interpolate(level, levels[n - 1], discounts ?? FALLBACK_DISCOUNTS);
    else {
      // Below the words lies the uniform distribution over all but <s>.
      const [probabilities, children] = [Float32Array.of(1 / (size - 1)), Uint32Array.of(0, size)];
      interpolate(level, { ...emptyLevel(1, false), probabilities, children }, discounts ?? FALLBACK_DISCOUNTS);
    }
  }
  for (const values of levels.flatMap(({ probabilities, backoffs }) => [probabilities, backoffs])) {
    for (let i = 0; i < values.length; i++) values[i] = Math.min(0, Math.log10(values[i]));
  }
  levels[0].probabilities[BEGIN_ID] = NEVER;
  return { levels, guessed };
}

/** Below the highest order, an n-gram's count is that of the distinct words before it, unless it begins a sentence. */
async function countNgrams(
  tokens: Uint32Array,
  size: number,
  order: number,
  pause: () => Promise<void>,
): Promise<Counted[]> {
  const room = (count: number, n: number): Counted => ({
    ...emptyLevel(count, n === order),
    counts: new Uint32Array(count),
    suffixes: new Uint32Array(count),
  });
  const levels = [room(size, 1)];
  for (let id = 0; id < size; id++) levels[0].words[id] = id;
  if (order === 1) for (const id of tokens) if (id !== BEGIN_ID) levels[0].counts[id]++;

  // The n-gram that begins at each position, by its place in its level.
  let nodes = tokens;
  let positions: Uint32Array = tokens.map((_, position) => position);
  for (let n = 2; n <= order; n++) {
    await pause();
    const [shorter, parents, lastWords] = [levels[n - 2], nodes, tokens.subarray(n - 1)];
    const inSentence = compact(positions, (position) => tokens[position + n - 2] !== END_ID);
    positions = sortedBy(sortedBy(inSentence, lastWords, size), parents, shorter.words.length);
    const isNew = (i: number): boolean =>
      i === 0 ||
      parents[positions[i]] !== parents[positions[i - 1]] ||
      lastWords[positions[i]] !== lastWords[positions[i - 1]];

    const level = room(
      positions.reduce((count, _, i) => count + Number(isNew(i)), 0),
      n,
    );
    nodes = new Uint32Array(tokens.length);
    for (let i = 0, node = -1; i < positions.length; i++) {
      const position = positions[i];
      if (isNew(i)) {
        node++;
        level.words[node] = lastWords[position];
        level.suffixes[node] = parents[position + 1];
        shorter.counts[parents[position + 1]]++;
        shorter.children[parents[position] + 1]++;
      }
      if (n === order || tokens[position] === BEGIN_ID) level.counts[node]++;
      nodes[position] = node;
    }
    accumulate(shorter.children);
    levels.push(level);
  }
  return levels;
}

/** `filter` in place: the built-in one goes through a list on the heap. */
function compact(values: Uint32Array, keeps: (value: number) => boolean): Uint32Array {
  let kept = 0;
  for (const value of values) if (keeps(value)) values[kept++] = value;
  return values.subarray(0, kept);
}

/** A stable counting sort of positions by their `keys`, which are below `size`. */
function sortedBy(positions: Uint32Array, keys: Uint32Array, size: number): Uint32Array {
  const starts = new Uint32Array(size + 1);
  for (const position of positions) starts[keys[position] + 1]++;
  accumulate(starts);
  const sorted = new Uint32Array(positions.length);
  for (const position of positions) sorted[starts[keys[position]]++] = position;
  return sorted;
}

function accumulate(values: Uint32Array): void {
  for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
}

/** Chen and Goodman's equation 26, from how many n-grams have each count up to 4. */
function discountsOf(counts: Uint32Array): Discounts | undefined {
  const having = [0, 0, 0, 0, 0];
  for (const count of counts) if (count < having.length) having[count]++;
  const y = having[1] / (having[1] + 2 * having[2]);
  const discounts = [1, 2, 3].map((k) => k - ((k + 1) * y * having[k + 1]) / having[k]);
  return discounts.every((discount) => discount > 0) ? [0, ...discounts] : undefined;
}

/** Fills in a level's probabilities and the back-off weights of the one before, not yet as logarithms. */
function interpolate({ counts, suffixes, probabilities }: Counted, shorter: Level, discounts: Discounts): void {
  for (let node = 0; node < shorter.backoffs.length; node++) {
    const [from, to] = [shorter.children[node], shorter.children[node + 1]];
    let [total, freed] = [0, 0];
    for (let i = from; i < to; i++) {
      total += counts[i];
      freed += discounts[Math.min(counts[i], 3)];
    }
    shorter.backoffs[node] = total === 0 ? 1 : freed / total;
    for (let i = from; i < to; i++) {
      const kept = counts[i] - discounts[Math.min(counts[i], 3)];
      probabilities[i] = (kept + freed * shorter.probabilities[suffixes[i]]) / total;
    }
  }
}
