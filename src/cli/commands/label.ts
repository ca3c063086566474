import { PARALLEL_SETTINGS } from '../../settings/common.js';
import { ITERATION, LABEL_SETTINGS, PRETRAIN_SETTINGS } from '../../settings/pretrain.js';
import { pick, withTraits } from '../../settings/table.js';
import { define } from '../command.js';
import { shortPath } from '../terminal.js';

const { normalize } = PRETRAIN_SETTINGS;
const SETTINGS = {
  iteration: ITERATION,
  ...pick(PRETRAIN_SETTINGS, 'expDir', 'config', 'maxTime'),
  ...LABEL_SETTINGS,
  ...withTraits(
    { group: LABEL_SETTINGS.numClasses.group },
    {
      ...pick(PRETRAIN_SETTINGS, 'phones', 'transcripts', 'seed'),
      normalize: { ...normalize, help: 'normalise each waveform for the --checkpoint (default: as it says)' },
    },
  ),
  ...PARALLEL_SETTINGS,
};

export const command = define({
  name: 'label',
  summary: 'label every frame by k-means',
  description: 'Cluster MFCCs or the features of a layer with k-means, and label every frame for pretraining.',
  table: SETTINGS,
  common: 'exp-dir iteration feature-type num-classes checkpoint layer-index mfcc-mean-norm gpus',
  examples: [
    'hubert-pretrain label --exp-dir exp --num-classes 100',
    'hubert-pretrain label --exp-dir exp --feature-type hubert --checkpoint exp --layer-index 6 --num-classes 500',
  ],
  work: async (options, control) => (await import('../../pipeline/pretrain/stages.js')).makeLabels(options, control),
  finish: (folder) => console.log(shortPath(folder)),
});
