// Names for content. Stored records hold these, so none may change.
import { createHash } from 'node:crypto';

/** In hexadecimal. */
export function sha256(...parts: (string | Uint8Array)[]): string {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(part);
  return hash.digest('hex');
}

export function fingerprintOf(...parts: (string | Uint8Array)[]): string {
  return sha256(...parts).slice(0, 16);
}

/** Of any JSON value. */
export function hashOf(value: unknown): string {
  return fingerprintOf(JSON.stringify([value]));
}
