// LibriSpeech's transcripts, which lie beside their audio.
import { basename, dirname, extname, join } from 'node:path';
import { readLines } from '../../support/text.js';
import { namedAsAudio } from './folder.js';
import type { Listing } from './source.js';

/** `names` are the files of one folder. A line of a transcript is an audio file's name without its ending, then text. */
export function addTranscribed({ root, utterances, leftOut }: Listing, names: readonly string[]): void {
  const audio = new Map(names.filter(namedAsAudio).map((name) => [basename(name, extname(name)), name]));
  const untranscribed = new Set(audio.values());
  for (const file of names.filter((name) => /^[^.].*\.trans\.txt$/.test(basename(name)))) {
    for (const { number, text: line } of readLines(join(root, file))) {
      const [, id, text] = /^\s*(\S+)\s*(.*)$/s.exec(line) as RegExpExecArray;
      const name = audio.get(id) ?? (namedAsAudio(id) ? audio.get(basename(id, extname(id))) : undefined);
      if (name) utterances.push({ name, text });
      else
        leftOut.push({
          name: join(dirname(file), id),
          reason: `no audio: named on line ${number} of ${basename(file)}`,
        });
      untranscribed.delete(name as string);
    }
  }
  for (const name of untranscribed) leftOut.push({ name, reason: 'no transcript' });
}
