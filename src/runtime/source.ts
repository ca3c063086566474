// Where an application's files come from.
import { messageOf, PretrainError, UsageError } from '../support/errors.js';

/** A URL, a file's bytes, or in Node a path. */
export type Source = string | URL | Uint8Array | ArrayBuffer | Blob;

export interface NamedBytes {
  /** A copy that nobody else holds. */
  bytes: Uint8Array;
  /** For messages. */
  name: string;
}

/** A string is taken for a URL. `what` names bytes that have no name, as in "the model". */
export async function readSource(source: Source, what: string): Promise<NamedBytes> {
  if (typeof source === 'string' || source instanceof URL) return download(`${source}`);
  if (source instanceof Blob) {
    return { bytes: new Uint8Array(await source.arrayBuffer()), name: 'name' in source ? `${source.name}` : what };
  }
  if (source instanceof ArrayBuffer) return { bytes: new Uint8Array(source.slice(0)), name: what };
  if (source instanceof Uint8Array) return { bytes: new Uint8Array(source), name: what };
  throw new UsageError(`Give ${what} as a path, a URL, a Uint8Array, an ArrayBuffer or a Blob.`);
}

async function download(url: string): Promise<NamedBytes> {
  // A signed URL's query is a secret, and messages get logged.
  const [name] = url.split('?');
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return { bytes: new Uint8Array(await response.arrayBuffer()), name };
  } catch (error) {
    const reason = messageOf((error as Error).cause ?? error);
    throw new PretrainError(`Cannot download ${name} (${reason}). Check the URL and the network.`, { cause: error });
  }
}
