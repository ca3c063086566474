// What `logMel` computes: a spectrum's description, which a model stores, and the two matrices that follow from it.
import type { LazyTensor } from '../formats/tensor-file.js';
import { FRAME_HOP, FRAME_WINDOW, SAMPLE_RATE } from '../support/frames.js';

/** Each frame of the model holds two spectra of 400 samples, this far apart. */
export const SPECTRUM_HOP = FRAME_HOP / 2;

export interface Spectrum {
  /** How many samples before its frame the first of the two spectra starts. Those outside the row are 0. */
  lead: number;
  /** The next four act on the 400 samples, in this order. */
  gain: number;
  removeMean: boolean;
  preemphasis: number;
  window: 'hann' | 'povey';
  fftSize: number;
  /** Triangles of height 1, evenly spaced in mel from `lowestHz` to 8 kHz, with sides straight on the `triangles` scale. */
  bands: number;
  lowestHz: number;
  triangles: 'hertz' | 'mel';
  /** Added to the power before its logarithm, or else the least power. */
  floor: number;
  floorIsAdded: boolean;
  /** Multiplies the logarithms. */
  scale: number;
  /**
   * Over each row, 'mean' centres each channel of the stacked frames. 'variance' brings each band to mean 0 and sample
   * variance 1 over the spectra that lie wholly inside the row, and needs `lengths`.
   */
  normalization: 'mean' | 'variance';
}

/** Added to that variance. */
export const BAND_EPSILON = 1e-7;

/** torchaudio's MelSpectrogram(n_fft=400, hop_length=160, n_mels=80). Stored models that name no spectrum have it. */
export const MEL: Spectrum = {
  // The two spectra lie evenly about the middle of their frame.
  lead: FRAME_HOP / 4,
  gain: 1,
  removeMean: false,
  preemphasis: 0,
  window: 'hann',
  fftSize: FRAME_WINDOW,
  bands: 80,
  lowestHz: 0,
  triangles: 'hertz',
  // Above the rounding of 16-bit samples.
  floor: 1e-6,
  floorIsAdded: true,
  // Brings the logarithms of speech to a deviation near 1.
  scale: 1 / 4,
  normalization: 'mean',
};

/** Kaldi's filterbank, as w2v-BERT 2.0 takes it. */
export const KALDI_FILTERBANK: Spectrum = {
  lead: 0,
  gain: 2 ** 15,
  removeMean: true,
  preemphasis: 0.97,
  window: 'povey',
  fftSize: 512,
  bands: 80,
  lowestHz: 20,
  triangles: 'mel',
  floor: 2 ** -23,
  floorIsAdded: false,
  scale: 1,
  normalization: 'variance',
};

/** What is wrong with one that was read from a file, if anything. */
export function spectrumProblem(spectrum: Spectrum): string | undefined {
  const between = (value: number, least: number, most: number): boolean =>
    typeof value === 'number' && value >= least && value <= most;
  const isSound = (given: Spectrum): Record<keyof Spectrum, boolean> => ({
    lead: Number.isInteger(given.lead) && between(given.lead, 0, SPECTRUM_HOP),
    gain: between(given.gain, Number.MIN_VALUE, 2 ** 31),
    removeMean: typeof given.removeMean === 'boolean',
    preemphasis: between(given.preemphasis, 0, 1),
    window: Object.hasOwn(WINDOWS, given.window),
    fftSize: given.fftSize % 2 === 0 && between(given.fftSize, FRAME_WINDOW, 4096),
    bands: Number.isInteger(given.bands) && between(given.bands, 1, 512),
    lowestHz: between(given.lowestHz, 0, SAMPLE_RATE / 4),
    triangles: ['hertz', 'mel'].includes(given.triangles),
    floor: between(given.floor, Number.MIN_VALUE, Number.MAX_VALUE),
    floorIsAdded: typeof given.floorIsAdded === 'boolean',
    scale: Number.isFinite(given.scale),
    normalization: ['mean', 'variance'].includes(given.normalization),
  });
  const [wrong] = Object.entries(isSound({ ...spectrum })).find(([, sound]) => !sound) ?? [];
  return wrong && `its spectrum has no usable ${wrong}`;
}

/**
 * `transform` [2 · bins, 400] takes samples to the real and then the imaginary parts of their spectrum: all before it
 * is linear too. `filters` [bands, 2 · bins] sums the squares of those. Equal spectra give equal names.
 */
export function melMatrices(spectrum: Spectrum): { transform: LazyTensor; filters: LazyTensor } {
  const parts = 2 * (spectrum.fftSize / 2 + 1);
  return {
    transform: table(spectrum, 'transform', [parts, FRAME_WINDOW], (row) => transformRow(spectrum, row)),
    filters: table(spectrum, 'filters', [spectrum.bands, parts], (band) => filterRow(spectrum, band)),
  };
}

/**
 * The same for an FFT: the `window` [1, 400] before it, and `filters` for parts that alternate. Undefined if more than a
 * window comes before it.
 */
export function fftTables(spectrum: Spectrum): { window: LazyTensor; filters: LazyTensor } | undefined {
  if (spectrum.removeMean || spectrum.preemphasis !== 0) return undefined;
  const bins = spectrum.fftSize / 2 + 1;
  const alternating = (band: number): number[] =>
    filterRow(spectrum, band).map((_, part, weights) => weights[part >> 1]);
  return {
    window: table(spectrum, 'window', [1, FRAME_WINDOW], () => transformRow(spectrum, 0)),
    filters: table(spectrum, 'alternating filters', [spectrum.bands, 2 * bins], alternating),
  };
}

function table(spectrum: Spectrum, name: string, shape: number[], row: (index: number) => number[]): LazyTensor {
  const read = (): Float32Array => Float32Array.from(Array.from({ length: shape[0] }, (_, index) => row(index)).flat());
  return { name: `mel.${name}(${Object.values(spectrum)})`, shape, read };
}

const WINDOWS = {
  hann: (n: number): number => 0.5 - 0.5 * Math.cos(((2 * Math.PI) / FRAME_WINDOW) * n),
  povey: (n: number): number => (0.5 - 0.5 * Math.cos((2 * Math.PI * n) / (FRAME_WINDOW - 1))) ** 0.85,
};

function transformRow({ gain, removeMean, preemphasis, window, fftSize }: Spectrum, row: number): number[] {
  const [bins, turn] = [fftSize / 2 + 1, (2 * Math.PI) / fftSize];
  const wave = row < bins ? Math.cos : Math.sin;
  const windowed = Array.from({ length: FRAME_WINDOW }, (_, n) => WINDOWS[window](n) * wave(turn * n * (row % bins)));
  // Both windows start at 0, so the first sample, which has none before it, needs no rule of its own.
  const taps = windowed.map((value, n) => value - preemphasis * (windowed[n + 1] ?? 0));
  const mean = removeMean ? taps.reduce((sum, tap) => sum + tap) / FRAME_WINDOW : 0;
  return taps.map((tap) => gain * (tap - mean));
}

function filterRow({ fftSize, bands, lowestHz, triangles }: Spectrum, band: number): number[] {
  const bins = fftSize / 2 + 1;
  const [bottom, top] = [1 + lowestHz / 700, 1 + SAMPLE_RATE / 2 / 700];
  const place = (hz: number): number => (triangles === 'mel' ? Math.log1p(hz / 700) : hz);
  const [low, peak, high] = [band, band + 1, band + 2].map((edge) =>
    place(700 * (bottom * (top / bottom) ** (edge / (bands + 1)) - 1)),
  );
  return Array.from({ length: 2 * bins }, (_, part) => {
    const at = place(((part % bins) * SAMPLE_RATE) / fftSize);
    return Math.max(0, Math.min((at - low) / (peak - low), (high - at) / (high - peak)));
  });
}
