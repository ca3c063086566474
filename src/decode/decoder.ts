// What every decoder gives. Nothing in this folder uses a Node module, so that a browser runs it.

export interface Word {
  text: string;
  /** In seconds from the start of the recording. */
  start: number;
  end: number;
  /** From 0 to 1: the acoustic model's probability of the word's least certain token. */
  confidence: number;
  /** No space comes before it, as in Chinese, where each character counts as a word. */
  attached?: true;
}

/** Decodes one recording. The words do not depend on how its frames are parted into chunks. */
export interface Decoder {
  /** Takes the next frames' logits, [frames, classes], and gives the words that no later frame can change. */
  push(logits: Float32Array): Word[];
  /** The best guess at what follows the settled words. */
  pending(): Word[];
  /** The words that are left, once the last frame is in. */
  finish(): Word[];
}

/** Each frame of [frames, classes] as log-probabilities, in one array that the next frame overwrites. */
export function* logSoftmaxRows(logits: Float32Array, classes: number): Generator<Float32Array> {
  const row = new Float32Array(classes);
  for (let at = 0; at < logits.length; at += classes) {
    const most = logits[at + indexOfLargest(logits.subarray(at, at + classes))];
    let sum = 0;
    for (let id = 0; id < classes; id++) sum += Math.exp(logits[at + id] - most);
    const normalizer = most + Math.log(sum);
    for (let id = 0; id < classes; id++) row[id] = logits[at + id] - normalizer;
    yield row;
  }
}

export function indexOfLargest(values: ArrayLike<number>): number {
  let best = 0;
  for (let i = 1; i < values.length; i++) if (values[i] > values[best]) best = i;
  return best;
}
