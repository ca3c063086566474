import { EXTRACT_SETTINGS } from '../../settings/inference.js';
import { option } from '../../settings/table.js';
import * as is from '../../settings/values.js';
import { define } from '../command.js';
import { failIfAny } from '../results.js';
import { printable } from '../terminal.js';

export const command = define({
  name: 'extract',
  summary: 'write features or discrete units',
  description: "Write a layer's features, or discrete units, for each recording.",
  table: { ...EXTRACT_SETTINGS, quiet: option(is.toggle, 'do not print the paths of the files that are written') },
  common: 'checkpoint output layer-index pool units codebook format deduplicate segments gpus quiet',
  examples: [
    'hubert-pretrain extract --checkpoint exp --layer-index 9 --output features a.wav b.flac',
    'hubert-pretrain extract --checkpoint exp/iteration-1 --units --output units recordings/',
    'hubert-pretrain extract --checkpoint hubert_base_ls960.pt --layer-index 6 --codebook km.bin \\',
    '  --format parquet --deduplicate --gpus 8 --output units corpus/',
  ],
  work: async ({ quiet: _, ...options }, control) =>
    (await import('../../library/extract.js')).extract(options, control),
  finish: ({ files, shards, failed }, { quiet }) => {
    for (const path of quiet ? [] : (shards ?? files.map(({ output }) => output))) {
      console.log(process.stdout.isTTY ? printable(path) : path);
    }
    failIfAny(failed);
  },
});
