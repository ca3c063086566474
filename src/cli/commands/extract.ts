import { Command, InvalidArgumentError, Option } from 'commander';
import { extract, SCALE_SETTINGS } from '../../library/extract.js';
import type { ExtractOptions } from '../../pipeline/extract/extract.js';
import { OUTPUT_FORMATS } from '../../pipeline/extract/folder.js';
import { checkOptions } from '../../settings/given.js';
import { keyOf } from '../../settings/table.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import { formatCount } from '../../support/format.js';
import { addModelOptions } from '../model-options.js';
import { addEngineOptions, examples, orNull, overwriteOption } from '../options.js';
import { addSettings, settingsIn } from '../settings.js';
import { printable, withTerminal } from '../terminal.js';

type Flags = Omit<ExtractOptions, 'audio'> & { quiet?: boolean };

export function command(): Command {
  const extracting = addModelOptions(new Command('extract'))
    .summary('write features or discrete units')
    .description("write a layer's features, or discrete units, for each recording")
    .argument('<audio...>', 'audio files, or folders, archives or tables of them')
    .requiredOption('--output <dir>', 'the folder to write to')
    .addOption(overwriteOption())
    .option(
      '--segments <file>',
      'a table of path, start and end, or none for whole recordings (default: shards cut those over a minute at pauses)',
    )
    .option('--layer-index <n,…>', "the layer, counted from 1, or a list, or all (default: the model's output)", layers)
    .addOption(
      new Option('--pool <how>', 'write one vector for each recording, in place of its frames').choices(['mean']),
    )
    .option('--units', "write units: by a codebook that the experiment fitted on this model, else by the model's head")
    .option(
      '--codebook <path>',
      'write units by this codebook, labels folder, or k-means (joblib, .npy, .pt, safetensors)',
    )
    .addOption(
      new Option(
        '--format <name>',
        'a file for each recording, or shards of units (default: npy, or km for units)',
      ).choices(OUTPUT_FORMATS),
    )
    .option('--deduplicate', 'in shards, merge repeats of a unit and add their durations')
    .option('--quiet', 'print no paths');
  return addSettings(addEngineOptions(extracting), SCALE_SETTINGS)
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain extract --checkpoint exp --layer-index 9 --output features a.wav b.flac',
        'hubert-pretrain extract --checkpoint exp/iteration-1 --units --output units recordings/',
        'hubert-pretrain extract --checkpoint hubert_base_ls960.pt --layer-index 6 --codebook km.bin \\',
        '  --format parquet --deduplicate --gpus 8 --output units corpus/',
      ),
    )
    .action(async (audio: string[], { quiet, ...flags }: Flags) => {
      const scale = checkOptions(SCALE_SETTINGS, settingsIn(flags, SCALE_SETTINGS), {
        folder: process.cwd(),
        spell: (key) => `--${keyOf(key)}`,
        error: (_, problem) => new UsageError(problem),
      });
      const options = { ...flags, ...scale.all, audio, segments: orNull(flags.segments) };
      const { files, shards, failed } = await withTerminal((control) => extract(options, control));
      for (const path of quiet ? [] : (shards ?? files.map(({ output }) => output))) {
        console.log(process.stdout.isTTY ? printable(path) : path);
      }
      if (failed.length === 0) return;
      throw new PretrainError(
        `${formatCount(failed.length, 'file')} could not be read. Mend or remove what is named above, and run the ` +
          'same command again.',
      );
    });
}

function layers(text: string): ExtractOptions['layerIndex'] {
  if (text === 'all') return text;
  if (/^\d+$/.test(text)) return Number(text);
  if (/^\d+(, *\d+)+$/.test(text)) return text.split(',').map(Number);
  throw new InvalidArgumentError('It must be a whole number, a list such as 6,9, or all.');
}
