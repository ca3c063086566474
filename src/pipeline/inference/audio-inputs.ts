// The AUDIO... arguments of a command: files, and folders to search.
import { statSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { systemPath } from '../../audio/audio-file.js';
import { listFiles, namedAsAudio } from '../../data/corpus/sources.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { explained } from '../../support/files.js';

export interface AudioInput {
  path: string;
  /** Without its ending: the file's own name, or its path below the folder that was named. */
  name: string;
}

/** In the order given. A path that does not exist is refused before any work is done. */
export async function listAudioInputs(paths: readonly string[], monitor: Monitor): Promise<AudioInput[]> {
  if (paths.length === 0) throw new UsageError('No audio was given. Name files, or folders of them.');
  const inputs: AudioInput[] = [];
  const add = (path: string, name: string): void => {
    inputs.push({ path, name: name.slice(0, name.length - extname(name).length) });
  };
  for (const path of paths) {
    if (!explained(path, () => statSync(systemPath(path))).isDirectory()) {
      add(path, basename(path));
      continue;
    }
    const before = inputs.length;
    for await (const names of listFiles({ root: path, folders: [''], excluded: [] }, monitor)) {
      for (const name of names.filter(namedAsAudio)) add(join(path, name), name);
    }
    if (inputs.length === before) throw new PretrainError(`${path} holds no audio files. Check the path.`);
  }
  return inputs;
}
