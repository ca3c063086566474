// The bytes of recordings that are packed in Parquet or in a compressed tar.

import { join } from 'node:path';
import { BadAudioError } from '../../audio/audio-file.js';
import { PretrainError } from '../../support/errors.js';
import { stampOf } from '../../support/paths.js';
import { sourceNamed } from './choose.js';
import type { StoredAudio } from './stored-audio.js';

/** A thread keeps its place in the last archive that it read, so that members asked for in order cost one pass. */
let cursor: { archive: string; index: number; bytes?: Uint8Array; rest?: AsyncGenerator<[number, Uint8Array], void> };
let queue: Promise<unknown> = Promise.resolve();

/** The bytes of a packed recording. Undefined for any other. */
export async function unpack({ path, packed }: StoredAudio): Promise<Uint8Array | undefined> {
  if (!packed) return undefined;
  const bytes = queue.then(async () => {
    const archive = `${path} ${stampOf(path)}`;
    if (cursor?.archive !== archive || cursor.index > packed.index) {
      await cursor?.rest?.return();
      cursor = { archive, index: -1, rest: sourceNamed(path)?.unpack?.(path, packed.index) };
    }
    let reason = 'its archive no longer holds it';
    try {
      while (cursor.index < packed.index)
        [cursor.index, cursor.bytes] = (await cursor.rest?.next())?.value ?? [Infinity];
    } catch (error) {
      if (!(error instanceof PretrainError)) throw error;
      reason = `its archive cannot be read: ${error.message.replace(/\.$/, '')}`;
    }
    if (cursor.index === packed.index) return cursor.bytes;
    throw new BadAudioError(join(path, packed.member), reason);
  });
  queue = bytes.catch(() => {});
  return bytes;
}
