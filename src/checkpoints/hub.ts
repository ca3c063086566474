// Models by name from the Hugging Face hub, kept in the cache that its Python client shares.
// The client's own `snapshotDownload` is not used: it prints to stdout, shows no progress and checks no digest.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import {
  downloadFile,
  getHFHubCachePath,
  getRepoFolderName,
  HUB_URL,
  HubApiError,
  type ListFileEntry,
  listFiles,
  modelInfo,
} from '@huggingface/hub';
import { WEIGHT_FILES } from '../formats/weight-names.js';
import { explainFileError, messageOf, PretrainError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { AtomicFile, temporaryName, writeAtomically } from '../support/files.js';
import { readConfig, SETTINGS_FILES, weightFilesOf } from './huggingface.js';

const DIGEST = /^([0-9a-f]{40}|[0-9a-f]{64})$/;
/** The hub must answer, or send more of a file, within this time. */
const SILENCE_MS = 1000 * (Number(process.env.HF_HUB_DOWNLOAD_TIMEOUT) || 30);

/** Gives the folder of OWNER/NAME or OWNER/NAME@REVISION, with what import needs of it, and nothing more. */
export async function fetchFromHub(reference: string, monitor: Monitor): Promise<string> {
  const repository = new Repository(reference, monitor);
  if (isSet('HF_HUB_OFFLINE')) {
    const cached = repository.cached();
    if (cached) return cached;
    throw new PretrainError(`${reference} is neither a path nor in the Hugging Face cache, and HF_HUB_OFFLINE is set.`);
  }
  try {
    return await repository.download();
  } catch (caught) {
    await stopIfAsked(monitor);
    const error = explainFileError(caught);
    if (error instanceof PretrainError) throw error;
    const reason =
      error instanceof HubApiError ? `status ${error.statusCode}` : messageOf((error as Error).cause ?? error);
    const cached = repository.cached();
    if (cached) {
      monitor.report({ type: 'detail', message: `Using the cached ${reference}: the hub gave ${reason}.` });
      return cached;
    }
    const refused = error instanceof HubApiError && [401, 403, 404].includes(error.statusCode);
    throw new PretrainError(
      refused
        ? `${reference} is not a path here, and the Hugging Face hub does not give a model of that name (${reason}). ` +
            'Check the path or the name; for a private or gated model, set HF_TOKEN.'
        : `${reference} is not a path here, and could not be fetched from the Hugging Face hub (${reason}). ` +
            'Check the path, or the connection, and run the same command again.',
      { cause: error },
    );
  } finally {
    repository.close();
  }
}

class Repository {
  private readonly name: string;
  private readonly revision: string;
  private readonly cache: string;
  private readonly silence = new AbortController();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly reference: string,
    private readonly monitor: Monitor,
  ) {
    [this.name, this.revision = 'main'] = reference.split('@');
    this.cache = join(getHFHubCachePath(), getRepoFolderName({ name: this.name, type: 'model' }));
  }

  /** The snapshot that the revision last stood for, if its weights are all there. */
  cached(): string | undefined {
    const ref = join(this.cache, 'refs', this.revision);
    const folder = join(
      this.cache,
      'snapshots',
      fs.existsSync(ref) ? fs.readFileSync(ref, 'utf8').trim() : this.revision,
    );
    const exists = (name: string): boolean => fs.existsSync(join(folder, name));
    return WEIGHT_FILES.some(exists) && weightFilesOf(folder, this.reference).every(exists) ? folder : undefined;
  }

  async download(): Promise<string> {
    const { name, revision, reference } = this;
    const { sha: commit } = await modelInfo({ ...this.client(), name, revision, additionalFields: ['sha'] });
    if (!DIGEST.test(commit)) throw new Error('no commit in its answer');
    const listed = new Map<string, ListFileEntry>();
    for await (const file of listFiles({ ...this.client(), repo: name, revision: commit })) listed.set(file.path, file);

    const folder = join(this.cache, 'snapshots', commit);
    const isListed = (path: string): boolean => listed.has(path);
    const fetchAll = async (paths: string[]): Promise<void> => {
      for (const path of paths.filter(isListed))
        await this.fetchFile(listed.get(path) as ListFileEntry, commit, folder);
    };
    await fetchAll([...SETTINGS_FILES, ...WEIGHT_FILES.filter((path) => path.endsWith('.json'))]);
    // Another architecture is refused before its gigabytes are fetched.
    readConfig(folder, reference);
    await fetchAll(weightFilesOf(folder, reference, isListed));
    if (revision !== commit && this.cached() !== folder) writeAtomically(join(this.cache, 'refs', revision), commit);
    return folder;
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private client(): { hubUrl: string; accessToken: string | undefined; fetch: typeof fetch } {
    const signal = AbortSignal.any([this.monitor.signal, this.silence.signal]);
    return {
      hubUrl: (process.env.HF_ENDPOINT || HUB_URL).replace(/\/$/, ''),
      accessToken: accessToken(),
      fetch: (input, init) => {
        this.expectAnswer();
        return fetch(input, { ...init, signal });
      },
    };
  }

  private expectAnswer(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.silence.abort(new Error(`no answer in ${SILENCE_MS / 1000} s`)), SILENCE_MS);
  }

  private async fetchFile(entry: ListFileEntry, commit: string, folder: string): Promise<void> {
    const link = join(folder, entry.path);
    if (fs.existsSync(link)) return;
    const digest = entry.lfs?.oid ?? entry.oid ?? '';
    if (!DIGEST.test(digest)) throw new Error(`no digest for ${entry.path}`);
    const blob = join(this.cache, 'blobs', digest);
    if (!fs.existsSync(blob)) await this.fetchBlob(entry, commit, digest, blob);

    fs.mkdirSync(folder, { recursive: true });
    const temporary = temporaryName(link);
    try {
      fs.symlinkSync(relative(dirname(link), blob), temporary);
    } catch {
      // Some file systems have no links.
      fs.copyFileSync(blob, temporary);
    }
    fs.renameSync(temporary, link);
  }

  private async fetchBlob(
    { path, size, lfs }: ListFileEntry,
    commit: string,
    digest: string,
    to: string,
  ): Promise<void> {
    const client = this.client();
    const url = `${client.hubUrl}/${this.name}/resolve/${commit}/${encodeURIComponent(path)}`;
    const content = await downloadFile({ ...client, repo: this.name, path, downloadInfo: { url, size, etag: digest } });
    // Large files are named by their SHA-256, and the others as git names them.
    const hash = lfs ? createHash('sha256') : createHash('sha1').update(`blob ${size}\0`);
    const task = `Downloading ${this.name} (${path})`;
    const file = new AtomicFile(to);
    try {
      let done = 0;
      for await (const chunk of (content as Blob).stream() as AsyncIterable<Uint8Array>) {
        this.expectAnswer();
        file.write(chunk);
        hash.update(chunk);
        done += chunk.length;
        if (done > size) break;
        if (lfs) this.monitor.report({ type: 'progress', task, done: done / 1e6, total: size / 1e6, unit: 'MB' });
      }
      if (hash.digest('hex') !== digest) throw new Error(`${path} did not match its digest`);
      this.close();
      file.commit();
    } finally {
      file.discard();
    }
  }
}

/** As the Python client finds it: in HF_TOKEN, or where `hf auth login` saved it. */
function accessToken(): string | undefined {
  const { HF_TOKEN, HF_TOKEN_PATH, HF_HOME, XDG_CACHE_HOME } = process.env;
  const home = HF_HOME ?? join(XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'huggingface');
  const saved = HF_TOKEN_PATH ?? join(home, 'token');
  return (HF_TOKEN || (fs.existsSync(saved) ? fs.readFileSync(saved, 'utf8') : '')).trim() || undefined;
}

function isSet(variable: string): boolean {
  return /^(1|on|yes|true)$/i.test(process.env[variable] ?? '');
}
