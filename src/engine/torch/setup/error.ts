import { join } from 'node:path';
import { PretrainError } from '../../../support/errors.js';
import { writeAtomically } from '../../../support/files.js';

/** libtorch cannot be set up here. The tfjs engine may still work. */
export class SetupError extends PretrainError {}

/** Keeps a failed program's output in the cache folder, and quotes the line most likely to say why. */
export function programFailure(what: string, output: string, cache: string, remedy: string): SetupError {
  const log = join(cache, 'setup.log');
  writeAtomically(log, output);
  const lines = output.trim().split('\n');
  const cause = (lines.find((line) => /error|critical/i.test(line)) ?? lines.at(-1) ?? '').trim().slice(0, 300);
  return new SetupError(`${what} failed (${cause}). ${remedy} The whole output is in ${log}.`);
}
