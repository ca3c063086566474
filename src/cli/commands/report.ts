import { Command } from 'commander';
import { writeReport } from '../../library/inference.js';
import { examples } from '../options.js';

export function command(): Command {
  return new Command('report')
    .description('write one HTML page with the verdict, curves, units and corpus of an experiment')
    .option('--exp-dir <dir>', 'the experiment folder', 'exp')
    .option('--output <file>', 'where to write the page (default: report.html in the experiment folder)')
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain report --exp-dir exp',
        'hubert-pretrain report --exp-dir /shared/exp --output ~/exp.html',
      ),
    )
    .action(async (options: { expDir: string; output?: string }) => {
      console.log(await writeReport(options));
    });
}
