import { join } from 'node:path';
import { readManifest } from '../../src/data/manifest.js';
import { prepareManifests } from '../../src/pipeline/manifest/manifest.js';
import { put, sound, wavBytes } from '../audio/support.js';
import { recorder, scratch } from '../support/helpers.js';

/** A corpus folder and an experiment folder. A number stands for a 16 kHz WAV file of that many samples. */
export function corpusOf(files, defaults = {}) {
  const base = scratch();
  const [root, exp] = [join(base, 'corpus'), join(base, 'exp')];
  const add = (name, content) =>
    put(join(root, name), typeof content === 'number' ? wavBytes(sound(content)) : content);
  for (const [name, content] of Object.entries(files)) add(name, content);
  async function prepare(options = {}, monitor = recorder()) {
    const summary = await prepareManifests(
      { dataset: 'folder', rootPath: root, expDir: exp, ...defaults, ...options },
      monitor,
    );
    return { ...summary, notes: monitor.messages().join('\n'), warnings: monitor.messages('warning').join('\n') };
  }
  return { base, root, exp, add, prepare };
}

/** Each entry as [name, offset, samples]. */
export function entries(exp, split) {
  const manifest = readManifest(exp, split);
  return Array.from({ length: manifest.size }, (_, i) => [
    manifest.name(i),
    manifest.span(i).offset,
    manifest.lengths[i],
  ]);
}

export const names = (exp, split) => entries(exp, split).map(([name]) => name);
