// Keeping what a command writes off what it reads.
import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { UsageError } from './errors.js';
import { explained, followLinks, isStream } from './files.js';

/**
 * Refuses outputs that are one file, or that would replace an input, under whatever names and links. An input that is
 * a folder stands for all that is already in it. `flag` is what the user should change. Call it before any work.
 */
export function refuseOverwrites(flag: string, outputs: Iterable<string>, inputs: Iterable<string | undefined>): void {
  const byTarget = new Map<string, string>();
  // The outputs that exist, by their own identity and by that of each folder above them.
  const replaced = new Map<string, string>();
  for (const output of outputs) {
    if (explained(output, () => isStream(output))) continue;
    const target = explained(output, () => followLinks(output));
    const other = byTarget.get(target);
    if (other !== undefined) {
      throw new UsageError(`The outputs ${other} and ${output} are the same file. Choose another ${flag}.`);
    }
    byTarget.set(target, output);
    let [path, identity] = [target, identityOf(target)];
    while (identity && !replaced.has(identity)) {
      replaced.set(identity, output);
      path = dirname(path);
      identity = identityOf(path);
    }
  }
  if (replaced.size === 0) return;
  for (const input of inputs) {
    const output = input === undefined ? undefined : replaced.get(identityOf(input) ?? '');
    if (output === undefined) continue;
    const what = identityOf(output) === identityOf(input as string) ? input : `a part of ${input}`;
    throw new UsageError(`Writing ${output} would replace ${what}, which this command reads. Choose another ${flag}.`);
  }
}

/** Undefined for what cannot be reached. Whoever reads it will say why. */
function identityOf(path: string): string | undefined {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    return `${dev}:${ino}`;
  } catch {
    return undefined;
  }
}
