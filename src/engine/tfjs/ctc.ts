// Connectionist temporal classification (Graves et al., 2006, §4), on the host in float64: TensorFlow.js has none.

const BLANK = 0;

/** The loss of one row's logits [T, classes]. Writes its gradient into `slopes`. An impossible row gives 0 for both. */
export function ctcOfRow(logits: Float32Array, classes: number, target: Int32Array, slopes: Float32Array): number {
  const frames = logits.length / classes;
  if (frames === 0) return 0;
  const logProbabilities = logSoftmax(logits, classes);
  const states = new Int32Array(2 * target.length + 1).map((_, s) => (s % 2 === 1 ? target[s >> 1] : BLANK));
  const count = states.length;
  const emission = (t: number, s: number): number => logProbabilities[t * classes + states[s]];

  const forward = pathSums(frames, states, emission);
  const logLikelihood = logAdd(forward[frames * count - 1], count > 1 ? forward[frames * count - 2] : -Infinity);
  if (logLikelihood === -Infinity) return 0;

  // The backward sums are the forward sums of the reversed problem. Both include the emission at t.
  const backward = pathSums(frames, states.toReversed(), (t, s) => emission(frames - 1 - t, count - 1 - s)).reverse();
  const gradient = logProbabilities.map(Math.exp);
  for (let t = 0; t < frames; t++) {
    for (let s = 0; s < count; s++) {
      const through = forward[t * count + s] + backward[t * count + s] - emission(t, s);
      gradient[t * classes + states[s]] -= Math.exp(through - logLikelihood);
    }
  }
  slopes.set(gradient);
  return -logLikelihood;
}

/** [T, states]: the log probability of all paths that are in state s at time t. */
function pathSums(frames: number, states: Int32Array, emission: (t: number, s: number) => number): Float64Array {
  const count = states.length;
  const sums = new Float64Array(frames * count).fill(-Infinity);
  for (let s = 0; s < Math.min(2, count); s++) sums[s] = emission(0, s);
  for (let t = 1; t < frames; t++) {
    for (let s = 0; s < count; s++) {
      const earlier = (t - 1) * count + s;
      let sum = s > 0 ? logAdd(sums[earlier], sums[earlier - 1]) : sums[earlier];
      // The blank between two labels may be skipped, unless they are equal.
      if (s > 1 && states[s] !== states[s - 2]) sum = logAdd(sum, sums[earlier - 2]);
      sums[t * count + s] = sum + emission(t, s);
    }
  }
  return sums;
}

function logAdd(a: number, b: number): number {
  const larger = Math.max(a, b);
  return larger === -Infinity ? larger : larger + Math.log1p(Math.exp(-Math.abs(a - b)));
}

function logSoftmax(logits: Float32Array, classes: number): Float64Array {
  const result = Float64Array.from(logits);
  for (let start = 0; start < result.length; start += classes) {
    const row = result.subarray(start, start + classes);
    const logSum = row.reduce(logAdd);
    for (let c = 0; c < classes; c++) row[c] -= logSum;
  }
  return result;
}
