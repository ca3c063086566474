import { Command, Option } from 'commander';
import { DEVICES, type SetupOptions, setUp } from '../../engine/choose.js';
import { monitorOf } from '../../pipeline/process/compute.js';
import { addCacheOptions, examples } from '../options.js';
import { withTerminal } from '../terminal.js';

export function command(): Command {
  return addCacheOptions(new Command('setup'))
    .summary('get libtorch, and print the environment')
    .description('get libtorch, build its binding and print the environment (also done on first need)')
    .option('--cuda <version>', 'set up for GPUs that are elsewhere, as from a login node: 12 or 13')
    .addOption(new Option('--device <name>', 'what to set up for (default: auto)').choices(DEVICES))
    .addHelpText(
      'after',
      examples('hubert-pretrain setup', 'hubert-pretrain setup --cuda 12 --cache-dir /scratch/hubert-cache'),
    )
    .action(async (options: SetupOptions) => {
      const found = await withTerminal((control) => setUp(options, monitorOf(control)));
      for (const [name, value] of Object.entries(found)) console.log(`${name.padEnd(8)} ${value}`);
    });
}
