// An export is built and checked in a hidden folder, and only then moved to where it was asked for.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { explained } from '../support/files.js';

export interface Destination {
  folder: string;
  /** The file, below `folder`, without which nothing loads. It goes last, so a mix of two exports never has one. */
  main: string;
  /** What an earlier export may have left, and must not outlast it. */
  stale: readonly string[];
}

/** Gives the bytes written. Other files in the folder are left alone. */
export async function staged(
  { folder, main, stale }: Destination,
  fill: (staging: string) => Promise<void>,
): Promise<number> {
  // The name is fixed, so that the same command clears what a killed one left.
  const staging = join(folder, `.${main}.partial`);
  const created = explained(folder, () => {
    fs.rmSync(staging, { recursive: true, force: true });
    return fs.mkdirSync(staging, { recursive: true });
  });
  try {
    await fill(staging);
    const others = fs
      .readdirSync(staging, { recursive: true, encoding: 'utf8' })
      .filter((name) => name !== main && fs.statSync(join(staging, name)).isFile());
    const bytes = [...others, main].reduce((sum, name) => sum + fs.statSync(join(staging, name)).size, 0);
    explained(folder, () => {
      for (const name of [...(others.length > 0 ? [main] : []), ...stale])
        fs.rmSync(join(folder, name), { force: true });
      for (const name of [...others, main]) {
        fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
        fs.renameSync(join(staging, name), join(folder, name));
      }
    });
    return bytes;
  } finally {
    fs.rmSync(staging, { recursive: true, force: true });
    if (created && !created.endsWith('.partial') && fs.readdirSync(folder).length === 0) fs.rmdirSync(folder);
  }
}
