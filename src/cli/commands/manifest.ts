import { Command } from 'commander';
import { makeManifests } from '../../pipeline/pretrain/stages.js';
import { RUN_SETTINGS } from '../../settings/common.js';
import { CORPUS_SETTINGS } from '../../settings/pretrain.js';
import { examples } from '../options.js';
import { addRootPathAlias, addSettings, settingsIn } from '../settings.js';
import { shortPath, withTerminal } from '../terminal.js';

const SETTINGS = { ...CORPUS_SETTINGS, expDir: RUN_SETTINGS.expDir, config: RUN_SETTINGS.config };

export function command(): Command {
  return addRootPathAlias(addSettings(new Command('manifest'), SETTINGS))
    .summary('list and check a corpus')
    .description('list and check a corpus, converting the files that are not 16 kHz mono')
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain manifest --dataset folder --root-path my-speech --exp-dir exp/mine',
        'hubert-pretrain manifest --dataset librispeech --download train-clean-100,dev-clean',
      ),
    )
    .action(async (flags: Record<string, unknown>) => {
      const folder = await withTerminal((control) => makeManifests(settingsIn(flags, SETTINGS), control));
      console.log(shortPath(folder));
    });
}
