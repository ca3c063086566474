import { Command } from 'commander';
import { makeLabels } from '../../pipeline/pretrain/stages.js';
import { MACHINE_SETTINGS } from '../../settings/common.js';
import { LABEL_SETTINGS, PRETRAIN_SETTINGS } from '../../settings/pretrain.js';
import { examples, integer } from '../options.js';
import { addSettings, settingsIn } from '../settings.js';
import { shortPath, withTerminal } from '../terminal.js';

const { expDir, config, maxTime, seed, normalize, phones, transcripts } = PRETRAIN_SETTINGS;
const { activationCheckpointing: _, secondsPerPiece: __, ...machine } = MACHINE_SETTINGS;
const { group } = LABEL_SETTINGS.numClasses;
const SETTINGS = {
  ...{ expDir, config, maxTime, ...LABEL_SETTINGS },
  normalize: { ...normalize, group, help: 'whether a foreign --checkpoint normalises waveforms (default: as it says)' },
  phones: { ...phones, group },
  transcripts: { ...transcripts, group },
  seed: { ...seed, group },
  ...machine,
};

export function command(): Command {
  return addSettings(new Command('label'), SETTINGS)
    .summary('label every frame by k-means')
    .description("cluster MFCCs or a model's layer, and label every frame")
    .option('--iteration <n>', "whose labels these are (default: 1, or the one after the model's)", integer(1, 100))
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain label --exp-dir exp --num-classes 100',
        'hubert-pretrain label --exp-dir exp --feature-type hubert --checkpoint exp --layer-index 6 --num-classes 500',
      ),
    )
    .action(async (flags: { iteration?: number }) => {
      const options = { ...settingsIn(flags, SETTINGS), iteration: flags.iteration };
      console.log(shortPath(await withTerminal((control) => makeLabels(options, control))));
    });
}
