// A state dict for torchaudio's builders.
import type { ModelDescription, StoredModel } from '../checkpoints/stored-model.js';
import { descriptionRecord } from '../checkpoints/torchaudio.js';
import { writeStateDict } from '../formats/torch-writer.js';
import { TORCHAUDIO_ENCODER_NAMES, TORCHAUDIO_PRETRAIN_NAMES } from '../formats/weight-names.js';
import { CONVOLUTIONS, type EncoderConfig, MODEL_SIZES } from '../model/config.js';

/** For HuBERTPretrainModel if there is a unit head, and otherwise for Wav2Vec2Model. */
export function writeTorchaudio(path: string, { encoder, head, tensors }: StoredModel): void {
  const table = head?.kind === 'units' ? TORCHAUDIO_PRETRAIN_NAMES : TORCHAUDIO_ENCODER_NAMES;
  writeStateDict(path, table.rename(tensors), descriptionRecord({ encoder, head }));
}

/** The call in `torchaudio.models` whose result loads what `writeTorchaudio` writes. */
export function torchaudioBuilder({ encoder, head }: ModelDescription): string {
  const same = (name: 'base' | 'large' | 'xlarge'): boolean =>
    Object.entries(MODEL_SIZES[name].encoder).every(
      ([key, value]) => key.startsWith('normalize') || encoder[key as keyof EncoderConfig] === value,
    );
  const size = (['base', 'large', 'xlarge'] as const).find(same);
  const aux = head?.kind === 'ctc' ? head.vocabulary.tokens.length : undefined;
  if (size && head?.kind !== 'units') return `hubert_${size}(${aux ? `aux_num_out=${aux}` : ''})`;
  if (size && head?.kind === 'units' && head.finalDim === MODEL_SIZES[size].finalDim) {
    if (size === 'base') return `hubert_pretrain_base(num_classes=${head.classes})`;
    if (head.classes === 500) return `hubert_pretrain_${size}()`;
  }

  const python = (value: boolean): string => (value ? 'True' : 'False');
  const convolutions = CONVOLUTIONS.map(({ kernel, stride }) => `(${encoder.convChannels}, ${kernel}, ${stride})`);
  const { width, positionKernel, positionGroups, layers, heads, feedForward } = encoder;
  const shared =
    `"${encoder.convNorm}_norm", [${convolutions.join(', ')}], ${python(encoder.convBias)}, ${width}, 0.0, ` +
    `${positionKernel}, ${positionGroups}, ${layers}, ${heads}, 0.0, ${feedForward}, 0.0, 0.0, ` +
    `${python(encoder.normFirst)}, 0.0`;
  if (head?.kind !== 'units') return `wav2vec2_model(${shared}, ${aux ?? 'None'})`;
  const masking = '0.8, "static", 0.0, 10, False, 1, 0.0, "static", 0.0, 10, False, 1, False, False';
  return `hubert_pretrain_model(${shared}, ${masking}, ${head.classes}, ${head.finalDim}, None)`;
}
