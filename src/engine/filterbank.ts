// The constants of `logMel`: torchaudio's MelSpectrogram(n_fft=400, hop_length=160, n_mels=80), as two matrices.
import { FRAME_HOP, FRAME_WINDOW, SAMPLE_RATE } from '../support/frames.js';

export const MEL = {
  bins: FRAME_WINDOW / 2 + 1,
  bands: 80,
  hop: FRAME_HOP / 2,
  /** Zeros on each side of a row, so that a frame's two spectra lie evenly about its middle. */
  padding: FRAME_HOP / 4,
  /** Added to the power before its logarithm. It lies above the rounding of 16-bit samples. */
  floor: 1e-6,
  /** Brings the logarithms of speech to a deviation near 1. */
  scale: 1 / 4,
};

let matrices: { transform: Float32Array; filters: Float32Array } | undefined;

/**
 * `transform` [2 · bins, 400] is the Hann window times each cosine, then times each sine. `filters` [bands, 2 · bins]
 * sums the squares of its outputs under triangles of height 1, evenly spaced in mel from 0 to 8 kHz.
 */
export function melMatrices(): { transform: Float32Array; filters: Float32Array } {
  const { bins, bands } = MEL;
  const turn = (2 * Math.PI) / FRAME_WINDOW;
  const edge = (i: number): number => 700 * ((1 + SAMPLE_RATE / 2 / 700) ** (i / (bands + 1)) - 1);
  matrices ??= {
    transform: matrix(2 * bins, FRAME_WINDOW, (row, n) => {
      return (0.5 - 0.5 * Math.cos(turn * n)) * (row < bins ? Math.cos : Math.sin)(turn * n * (row % bins));
    }),
    filters: matrix(bands, 2 * bins, (band, row) => {
      const [low, peak, high, hz] = [
        edge(band),
        edge(band + 1),
        edge(band + 2),
        ((row % bins) * SAMPLE_RATE) / FRAME_WINDOW,
      ];
      return Math.max(0, Math.min((hz - low) / (peak - low), (high - hz) / (high - peak)));
    }),
  };
  return matrices;
}

function matrix(rows: number, columns: number, element: (row: number, column: number) => number): Float32Array {
  return Float32Array.from({ length: rows * columns }, (_, i) => element(Math.floor(i / columns), i % columns));
}
