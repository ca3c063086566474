// What a known corpus consists of, from the package's manifests/ folder.
import { PretrainError } from '../../support/errors.js';
import { packagePath } from '../../support/package.js';
import { readStored } from '../../support/stored-json.js';

export type KnownCorpus = 'librispeech' | 'librilight';

export interface Archive {
  url: string;
  /** `ALGORITHM:HEX`. */
  checksum: string;
  /** The folder in the archive that holds the split. */
  folder: string;
}

export interface Catalog {
  name: string;
  site: string;
  /** The splits to suggest to someone who has none. */
  starter: string[];
  splits: Record<string, Archive>;
}

export function readCatalog(corpus: KnownCorpus): Catalog {
  return readStored<Catalog>(packagePath(`manifests/${corpus}.json`), { name: 'catalog', version: 1 });
}

export function missingCorpus(corpus: KnownCorpus, rootPath: string): PretrainError {
  const { name, site, starter, splits } = readCatalog(corpus);
  return new PretrainError(
    [
      `${rootPath} holds no ${name} training split (a folder such as ${splits[starter[0]].folder}). Do one of these:`,
      `  - Add --download ${starter.join(',')} to fetch it from ${site}`,
      `    (the splits are ${Object.keys(splits).join(', ')}).`,
      `  - Point --root-path at your copy, or unpack ${splits[starter[0]].url} there.`,
      '  - Use --dataset folder for any other audio, or --dataset demo to try the program with none.',
    ].join('\n'),
  );
}
