import { PretrainError } from './errors.js';

/** Not damage: nothing may fall back from such a file, or overwrite it. */
export class NewerFormatError extends PretrainError {}

export function refuseNewerFormat(path: string, version: number, newestKnown: number): void {
  if (version <= newestKnown) return;
  throw new NewerFormatError(
    `${path} has format version ${version}, and this release reads up to ${newestKnown}. Upgrade hubert-pretrain.`,
  );
}
