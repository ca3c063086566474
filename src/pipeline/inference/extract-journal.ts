// Which outputs an unfinished `extract` has written, so that the same command goes on where it stopped.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { systemPath } from '../../audio/audio-file.js';
import { explained } from '../../support/files.js';

export class ExtractJournal {
  private readonly path: string;
  private readonly entries: ReadonlySet<string>;

  /** `job` is all that decides the outputs. Other jobs may write to the same folder, each with its own journal. */
  constructor(folder: string, job: object) {
    this.path = join(folder, `.extract-${digestOf(job)}`);
    this.entries = new Set(fs.existsSync(this.path) ? fs.readFileSync(this.path, 'utf8').split('\n') : []);
  }

  /** True only if neither file has changed since. */
  has(audio: string, output: string): boolean {
    return this.entries.has(entryOf(audio, output));
  }

  add(audio: string, output: string): void {
    // The break comes first, to end a line that a kill cut short.
    explained(this.path, () => fs.appendFileSync(this.path, `\n${entryOf(audio, output)}`));
  }

  remove(): void {
    fs.rmSync(this.path, { force: true });
  }
}

/** Removes the temporary files that a killed call left of these outputs. Those of other outputs may be in use. */
export function removeUnfinished(outputs: readonly string[]): void {
  const ours = new Set(outputs);
  for (const folder of new Set(outputs.map((output) => dirname(output)))) {
    for (const name of fs.existsSync(folder) ? explained(folder, () => fs.readdirSync(folder)) : []) {
      const meant = /^\.(.+)\.tmp-[0-9a-f]{8}$/s.exec(name)?.[1];
      if (meant && ours.has(join(folder, meant))) fs.rmSync(join(folder, name), { force: true });
    }
  }
}

function entryOf(...paths: string[]): string {
  return digestOf(
    paths.map((path) => {
      const stats = fs.statSync(systemPath(path), { throwIfNoEntry: false });
      return [path, stats?.size, stats?.mtimeMs];
    }),
  );
}

function digestOf(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);
}
