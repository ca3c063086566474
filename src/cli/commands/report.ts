import { REPORT_SETTINGS } from '../../settings/evaluate.js';
import { option, pick } from '../../settings/table.js';
import * as is from '../../settings/values.js';
import { define } from '../command.js';

export const command = define({
  name: 'report',
  summary: 'show an experiment on one HTML page',
  description: 'Write one HTML page that shows whether an experiment is learning, with its curves, units and corpus.',
  table: {
    expDir: option(is.repeated(is.folder), 'the experiment folder; repeat it to compare experiments (default: exp)'),
    ...pick(REPORT_SETTINGS, 'output', 'overwrite'),
  },
  examples: [
    'hubert-pretrain report --exp-dir exp',
    'hubert-pretrain report --exp-dir /shared/exp --output ~/exp.html',
    'hubert-pretrain report --exp-dir exp-a --exp-dir exp-b',
  ],
  work: async ({ expDir: folders = 'exp', ...options }) => {
    const [expDir, ...compareWith] = [folders].flat();
    return (await import('../../library/evaluate.js')).writeReport({ expDir, compareWith, ...options });
  },
  finish: (path) => console.log(path),
});
