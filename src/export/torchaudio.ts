// A state dict for torchaudio's builders.

import type { ModelDescription, StoredModel } from '../checkpoints/stored-model.js';
import { descriptionRecord } from '../checkpoints/torchaudio.js';
import { writeStateDict } from '../formats/torch-writer.js';
import { TORCHAUDIO_ENCODER_NAMES } from '../formats/weight-names.js';
import { CONVOLUTIONS, type EncoderConfig, MODEL_SIZES } from '../model/config.js';
import { encoderBuilder } from '../model/heads/ctc.js';
import { headOf } from '../model/heads/index.js';

/** A head that torchaudio does not have is left out. */
export function writeTorchaudio(path: string, { encoder, head, tensors }: StoredModel): void {
  const names = headOf({ head }).torchaudio?.names;
  const description = descriptionRecord({ encoder, head: names && head });
  writeStateDict(path, (names ?? TORCHAUDIO_ENCODER_NAMES).rename(tensors), description);
}

/** The call in `torchaudio.models` whose result loads what `writeTorchaudio` writes. */
export function torchaudioBuilder({ encoder, head }: ModelDescription): string {
  const same = (name: 'base' | 'large' | 'xlarge'): boolean =>
    Object.entries(MODEL_SIZES[name].encoder).every(
      ([key, value]) => key.startsWith('normalize') || encoder[key as keyof EncoderConfig] === value,
    );
  const name = (['base', 'large', 'xlarge'] as const).find(same);
  const python = (value: boolean): string => (value ? 'True' : 'False');
  const convolutions = CONVOLUTIONS.map(({ kernel, stride }) => `(${encoder.convChannels}, ${kernel}, ${stride})`);
  const { width, positionKernel, positionGroups, layers, heads, feedForward } = encoder;
  const shared =
    `"${encoder.convNorm}_norm", [${convolutions.join(', ')}], ${python(encoder.convBias)}, ${width}, 0.0, ` +
    `${positionKernel}, ${positionGroups}, ${layers}, ${heads}, 0.0, ${feedForward}, 0.0, 0.0, ` +
    `${python(encoder.normFirst)}, 0.0`;
  const builder = headOf({ head }).torchaudio?.builder ?? encoderBuilder;
  return builder({ size: name && { name, finalDim: MODEL_SIZES[name].finalDim }, arguments: shared });
}
