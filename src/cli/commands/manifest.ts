import { RUN_SETTINGS } from '../../settings/common.js';
import { CORPUS_SETTINGS } from '../../settings/pretrain.js';
import { pick } from '../../settings/table.js';
import { define } from '../command.js';
import { shortPath } from '../terminal.js';

export const command = define({
  name: 'manifest',
  summary: 'list and check a corpus',
  description: 'List and check the audio of a corpus, and convert the files that are not 16 kHz mono.',
  table: { ...CORPUS_SETTINGS, ...pick(RUN_SETTINGS, 'expDir', 'config') },
  examples: [
    'hubert-pretrain manifest --dataset folder --root-path my-speech --exp-dir exp/mine',
    'hubert-pretrain manifest --dataset librispeech --download train-clean-100,dev-clean',
  ],
  work: async (options, control) => (await import('../../pipeline/pretrain/stages.js')).makeManifests(options, control),
  finish: (folder) => console.log(shortPath(folder)),
});
