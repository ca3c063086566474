import { Command } from 'commander';
import { extract } from '../../library/inference.js';
import type { ExtractOptions } from '../../pipeline/inference/extract.js';
import { PretrainError } from '../../support/errors.js';
import { formatCount } from '../../support/format.js';
import { addModelOptions } from '../model-options.js';
import { addEngineOptions, examples, integer } from '../options.js';
import { printable, withTerminal } from '../terminal.js';

export function command(): Command {
  const extracting = addModelOptions(new Command('extract'))
    .description("write a layer's features as NAME.npy, or units as NAME.km, for each audio file")
    .argument('<audio...>', 'audio files, or folders of them')
    .requiredOption('--output <dir>', 'the folder to write to')
    .option('--layer-index <n>', "the layer, counted from 1 (default: the model's output)", integer())
    .option('--units', "write units: by a codebook that the experiment fitted on this model, else by the model's head")
    .option('--codebook <path>', "write units by this codebook, or by this labels folder's");
  return addEngineOptions(extracting)
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain extract --checkpoint exp --layer-index 9 --output features a.wav b.flac',
        'hubert-pretrain extract --checkpoint exp/iteration-1 --units --output units recordings/',
      ),
    )
    .action(async (audio: string[], options: Omit<ExtractOptions, 'audio'>) => {
      const { files, failed } = await withTerminal((control) => extract({ ...options, audio }, control));
      for (const { output } of files) console.log(process.stdout.isTTY ? printable(output) : output);
      if (failed.length === 0) return;
      throw new PretrainError(
        `${formatCount(failed.length, 'file')} could not be read. Mend or remove what is named above, and run the ` +
          'same command again.',
      );
    });
}
