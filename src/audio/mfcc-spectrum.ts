// The power spectra of Hann-windowed frames, by a 400-point FFT (Stockham's order, radices 4, 4, 5, 5).
// General FFT packages take powers of two only, or pay several times over for other sizes.

const SIZE = 4 * 4 * 5 * 5;

export const SPECTRUM_BINS = SIZE / 2 + 1;

const angle = (i: number): number => (2 * Math.PI * i) / SIZE;
const COS = Float64Array.from({ length: SIZE }, (_, i) => Math.cos(angle(i)));
const SIN = Float64Array.from({ length: SIZE }, (_, i) => -Math.sin(angle(i)));
const HANN = COS.map((cos) => 0.5 - 0.5 * cos);

/** Complex values as (real, imaginary) pairs. Each pass reads one and writes the other. */
const [front, back] = [new Float64Array(2 * SIZE), new Float64Array(2 * SIZE)];

/**
 * Fills `powers` [bins, 2] for the frames that start at `first` and at `second`. They go through one transform as its
 * real and imaginary parts, and its symmetry parts them again.
 */
export function powerSpectra(samples: Float32Array, first: number, second: number, powers: Float64Array): void {
  for (let i = 0; i < SIZE; i++) {
    front[2 * i] = samples[first + i] * HANN[i];
    front[2 * i + 1] = samples[second + i] * HANN[i];
  }
  radix4(front, back, 1);
  radix4(back, front, 4);
  radix5(front, back, 16);
  radix5(back, front, 80);
  for (let k = 0; k <= SIZE / 2; k++) {
    const mirror = k === 0 ? 0 : SIZE - k;
    const re = front[2 * k];
    const im = front[2 * k + 1];
    const mirrorRe = front[2 * mirror];
    const mirrorIm = front[2 * mirror + 1];
    powers[2 * k] = 0.25 * ((re + mirrorRe) * (re + mirrorRe) + (im - mirrorIm) * (im - mirrorIm));
    powers[2 * k + 1] = 0.25 * ((re - mirrorRe) * (re - mirrorRe) + (im + mirrorIm) * (im + mirrorIm));
  }
}

/** Stores (re + i·im) · exp(−2πi · turn / 400) as the complex value at `at`. */
function storeTurned(y: Float64Array, at: number, re: number, im: number, turn: number): void {
  const cos = COS[turn];
  const sin = SIN[turn];
  y[at] = re * cos - im * sin;
  y[at + 1] = re * sin + im * cos;
}

/** `stride` is the product of the radices before this pass. */
function radix4(x: Float64Array, y: Float64Array, stride: number): void {
  const gap = (2 * SIZE) / 4;
  const step = 2 * stride;
  for (let turn = 0; turn < SIZE / 4; turn += stride) {
    for (let from = 2 * turn, to = 8 * turn, end = from + step; from < end; from += 2, to += 2) {
      const evenSumRe = x[from] + x[from + 2 * gap];
      const evenSumIm = x[from + 1] + x[from + 2 * gap + 1];
      const evenGapRe = x[from] - x[from + 2 * gap];
      const evenGapIm = x[from + 1] - x[from + 2 * gap + 1];
      const oddSumRe = x[from + gap] + x[from + 3 * gap];
      const oddSumIm = x[from + gap + 1] + x[from + 3 * gap + 1];
      const oddGapRe = x[from + gap] - x[from + 3 * gap];
      const oddGapIm = x[from + gap + 1] - x[from + 3 * gap + 1];
      y[to] = evenSumRe + oddSumRe;
      y[to + 1] = evenSumIm + oddSumIm;
      storeTurned(y, to + step, evenGapRe + oddGapIm, evenGapIm - oddGapRe, turn);
      storeTurned(y, to + 2 * step, evenSumRe - oddSumRe, evenSumIm - oddSumIm, 2 * turn);
      storeTurned(y, to + 3 * step, evenGapRe - oddGapIm, evenGapIm + oddGapRe, 3 * turn);
    }
  }
}

function radix5(x: Float64Array, y: Float64Array, stride: number): void {
  const gap = (2 * SIZE) / 5;
  const step = 2 * stride;
  const cos1 = COS[SIZE / 5];
  const sin1 = SIN[SIZE / 5];
  const cos2 = COS[(2 * SIZE) / 5];
  const sin2 = SIN[(2 * SIZE) / 5];
  for (let turn = 0; turn < SIZE / 5; turn += stride) {
    for (let from = 2 * turn, to = 10 * turn, end = from + step; from < end; from += 2, to += 2) {
      const re = x[from];
      const im = x[from + 1];
      const sum1Re = x[from + gap] + x[from + 4 * gap];
      const sum1Im = x[from + gap + 1] + x[from + 4 * gap + 1];
      const gap1Re = x[from + gap] - x[from + 4 * gap];
      const gap1Im = x[from + gap + 1] - x[from + 4 * gap + 1];
      const sum2Re = x[from + 2 * gap] + x[from + 3 * gap];
      const sum2Im = x[from + 2 * gap + 1] + x[from + 3 * gap + 1];
      const gap2Re = x[from + 2 * gap] - x[from + 3 * gap];
      const gap2Im = x[from + 2 * gap + 1] - x[from + 3 * gap + 1];
      // Outputs k and 5 − k share a cosine part, and differ in the sign of a sine part.
      const cos1Re = re + cos1 * sum1Re + cos2 * sum2Re;
      const cos1Im = im + cos1 * sum1Im + cos2 * sum2Im;
      const cos2Re = re + cos2 * sum1Re + cos1 * sum2Re;
      const cos2Im = im + cos2 * sum1Im + cos1 * sum2Im;
      const sin1Re = sin1 * gap1Re + sin2 * gap2Re;
      const sin1Im = sin1 * gap1Im + sin2 * gap2Im;
      const sin2Re = sin2 * gap1Re - sin1 * gap2Re;
      const sin2Im = sin2 * gap1Im - sin1 * gap2Im;
      y[to] = re + sum1Re + sum2Re;
      y[to + 1] = im + sum1Im + sum2Im;
      storeTurned(y, to + step, cos1Re - sin1Im, cos1Im + sin1Re, turn);
      storeTurned(y, to + 2 * step, cos2Re - sin2Im, cos2Im + sin2Re, 2 * turn);
      storeTurned(y, to + 3 * step, cos2Re + sin2Im, cos2Im - sin2Re, 3 * turn);
      storeTurned(y, to + 4 * step, cos1Re + sin1Im, cos1Im - sin1Re, 4 * turn);
    }
  }
}
