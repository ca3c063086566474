import { LANGUAGE_MODEL_SETTINGS } from '../../settings/inference.js';
import { formatCount, formatPercent } from '../../support/format.js';
import { define } from '../command.js';
import { printRows, type Row } from '../results.js';
import { shortPath } from '../terminal.js';

export const command = define({
  name: 'lm',
  summary: 'build an n-gram language model',
  description:
    "Build an n-gram language model for --lm, from up to 50 million words at order 4. For more, use KenLM's lmplz.",
  table: LANGUAGE_MODEL_SETTINGS,
  examples: ['hubert-pretrain lm --text books/*.txt --order 4 --output 4gram.arpa'],
  work: async (options, control) => (await import('../../library/transcribe.js')).buildLanguageModel(options, control),
  finish: ({ path, sentences, words, ngrams, valid }) => {
    const rows: Row[] = [
      ['Text', `${formatCount(words, 'word')} in ${formatCount(sentences, 'sentence')}`],
      ['Model', `${shortPath(path)}: ${ngrams.map((count, n) => formatCount(count, `${n + 1}-gram`)).join(', ')}`],
    ];
    if (valid) {
      const unknown = formatPercent(valid.unknownWords / valid.words);
      rows.push(['Perplexity', `${valid.perplexity.toFixed(2)}, with ${unknown} of the words unknown`]);
    }
    printRows(rows);
  },
});
