// The AUDIO... arguments of a command: files, folders to search, and tables.
import { basename, extname, join } from 'node:path';
import { namedAsAudio } from '../../data/sources/folder.js';
import { isFolder, listUtterances } from '../../data/sources/list.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';

export interface AudioInput {
  path: string;
  /** Without its ending: the file's own name, or its path below the folder that was named. */
  name: string;
}

/** In the order given. A path that does not exist is refused before any work is done. */
export async function listAudioInputs(paths: readonly string[], monitor: Monitor): Promise<AudioInput[]> {
  if (paths.length === 0) throw new UsageError('No audio was given. Name files, or folders of them.');
  const inputs: AudioInput[] = [];
  for (const path of paths) {
    const { root, utterances } = await listUtterances(path, false, monitor);
    const audio = isFolder(path) ? utterances.filter(({ name }) => namedAsAudio(name)) : utterances;
    if (audio.length === 0) throw new PretrainError(`${path} holds no audio files. Check the path.`);
    for (const { name } of audio) {
      const stem = name.slice(0, name.length - extname(name).length);
      inputs.push({ path: name === basename(path) && !isFolder(path) ? path : join(root, name), name: stem });
    }
  }
  return inputs;
}
