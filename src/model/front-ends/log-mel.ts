// Log-mel spectra in place of the convolutions, as in MelHuBERT (Lin et al., 2022). It has no weights.
import { MEL } from '../../engine/filterbank.js';
import { FRAME_HOP, FRAME_WINDOW, SAMPLE_RATE } from '../../support/frames.js';
import type { EncoderConfig } from '../config.js';
import type { Extractor, FrontEnd } from './front-end.js';

export function logMel({ normalize, normalizeEpsilon }: EncoderConfig): FrontEnd {
  const extractor: Extractor = {
    forward: (ops, waveforms, lengths) => ({
      x: ops.scope(() =>
        ops.logMel(normalize ? ops.standardize(waveforms, lengths, normalizeEpsilon) : waveforms, lengths),
      ),
      lengths: lengths?.afterConvolution(FRAME_WINDOW, FRAME_HOP),
    }),
  };
  const products = (SAMPLE_RATE / MEL.hop) * 2 * MEL.bins * (FRAME_WINDOW + MEL.bands);
  const cost = { products, keptValues: 0 };
  return { channels: 2 * MEL.bands, isLearnt: false, isStandard: false, cost, declare: () => extractor };
}
