// What the tables that users bring have in common: segments and transcripts, from a script or a spreadsheet.
import { type Line, readLines } from '../support/text.js';

export const DELIMITERS = ['\t', ';', ',', '|'];

/** Without comments, a spreadsheet's "sep=" line, and rows of empty cells. */
export function* tableLines(file: string): Generator<Line> {
  for (const line of readLines(file)) if (!/^(#\s|#$|sep=.$|[\s,;|"]*$)/.test(line.text)) yield line;
}

/** The first column whose heading fits, or −1. "Start time (s)" is matched as start_time_s. */
export function columnOf(headings: readonly string[], pattern: RegExp): number {
  const plain = headings.map((cell) => cell.toLowerCase().replace(/\W+/g, '_').replace(/^_|_$/g, ''));
  return plain.findIndex((heading) => heading && pattern.test(heading));
}
