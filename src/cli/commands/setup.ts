import { setUp } from '../../engine/choose.js';
import { monitorOf } from '../../pipeline/process/compute.js';
import { COMPUTE_SETTINGS } from '../../settings/common.js';
import { option, pick } from '../../settings/table.js';
import * as is from '../../settings/values.js';
import { define } from '../command.js';

export const command = define({
  name: 'setup',
  summary: 'install libtorch, and print the environment',
  description:
    'Install libtorch, compile its binding and print the environment. Other commands do this when they first need it.',
  table: {
    cuda: option(is.text('version'), 'set up for the GPUs of other machines, as on a login node: 12 or 13'),
    ...pick(COMPUTE_SETTINGS, 'device', 'cacheDir', 'libtorch'),
  },
  examples: ['hubert-pretrain setup', 'hubert-pretrain setup --cuda 12 --cache-dir /scratch/hubert-cache'],
  work: (options, control) => setUp(options, monitorOf(control)),
  finish: (found) => {
    for (const [name, value] of Object.entries(found)) console.log(`${name.padEnd(8)} ${value}`);
  },
});
