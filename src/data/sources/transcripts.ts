// Lines of an id and its text: LibriSpeech's ID.trans.txt, and the transcripts.txt of Multilingual LibriSpeech.
import type { Line } from '../../support/text.js';
import type { Row, Source } from './source.js';

export const transcripts: Source = {
  names: /^([^.].*\.trans|transcripts)\.txt$/,
  textsOnly: true,
  *rows(file): Generator<Row> {
    for (const line of file.lines()) {
      const [path, text] = idAndRest(line);
      yield { line: line.number, path, text };
    }
  },
};

export function idAndRest({ text }: Pick<Line, 'text'>): [id: string, rest: string] {
  const [, id = '', rest = ''] = /^\s*(\S+)\s*(.*)$/s.exec(text) ?? [];
  return [id, rest];
}
