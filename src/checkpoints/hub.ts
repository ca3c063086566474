// Models by name from the Hugging Face hub, kept in the cache that its Python client shares.
// The client's own `snapshotDownload` is not used: it prints to stdout, shows no progress and checks no digest.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { getRepoFolderName, HUB_URL, type ListFileEntry, listFiles, modelInfo } from '@huggingface/hub';
import { WEIGHT_FILES } from '../formats/weight-names.js';
import { explainFileError, PretrainError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { AtomicFile, removeLeftovers, temporaryName, writeAtomically } from '../support/files.js';
import { download, HttpError, httpGet, type Retries, reasonOf, withRetries } from '../support/http.js';
import { type Lock, waitForLock } from '../support/lock.js';
import { accessToken, hubCache, isOffline } from './hub-settings.js';
import { readConfig, SETTINGS_FILES, weightFilesOf } from './huggingface.js';

const DIGEST = /^([0-9a-f]{40}|[0-9a-f]{64})$/;
/** The hub must answer, or send more of a file, within this time. */
const SILENCE_MS = 1000 * (Number(process.env.HF_HUB_DOWNLOAD_TIMEOUT) || 30);
const WAITS_MS = [250, 1000, 4000, 8000];

/** Gives the folder of OWNER/NAME or OWNER/NAME@REVISION, with what import needs of it, and those of `alsoFiles` that it has. */
export async function fetchFromHub(
  reference: string,
  monitor: Monitor,
  alsoFiles: readonly string[] = [],
): Promise<string> {
  const repository = new Repository(reference, monitor);
  if (isOffline()) {
    const cached = repository.cached();
    if (cached) return cached;
    throw new PretrainError(`${reference} is neither a path nor in the Hugging Face cache, and HF_HUB_OFFLINE is set.`);
  }
  try {
    return await repository.download(alsoFiles);
  } catch (caught) {
    await stopIfAsked(monitor);
    const error = explainFileError(caught);
    if (error instanceof PretrainError) throw error;
    const reason = error instanceof HttpError ? `status ${error.status}` : reasonOf(error);
    const cached = repository.cached();
    if (cached) {
      monitor.report({ type: 'detail', message: `Using the cached ${reference}: the hub gave ${reason}.` });
      return cached;
    }
    throw new PretrainError(
      `${reference} is not a path here, and ${explainFailure(error, reason, repository.refusedLogin)}`,
      { cause: error },
    );
  } finally {
    repository.close();
  }
}

function explainFailure(error: unknown, reason: string, refusedLogin: string | undefined): string {
  const status = error instanceof HttpError ? error.status : 0;
  if (![401, 403, 404].includes(status)) {
    const remedy = status === 429 ? 'It limits requests: wait, or set HF_TOKEN' : 'Check the path, or the connection';
    return `could not be fetched from the Hugging Face hub (${reason}). ${remedy}, and run the same command again.`;
  }
  const login = refusedLogin ? ` It refused the login in ${refusedLogin}: if that has expired, log in again.` : '';
  return (
    `the Hugging Face hub does not give a model of that name (${reason}).${login} Check the path or the name. ` +
    'For a private or gated model, set HF_TOKEN to a token of an account that has been given access.'
  );
}

class Repository {
  /** Where the token came from, if the hub has refused it. */
  refusedLogin: string | undefined;
  private readonly name: string;
  private readonly revision: string;
  private readonly cache: string;
  private readonly hubUrl = (process.env.HF_ENDPOINT || HUB_URL).replace(/\/$/, '');
  private lock: Lock | undefined;

  constructor(
    private readonly reference: string,
    private readonly monitor: Monitor,
  ) {
    [this.name, this.revision = 'main'] = reference.split('@');
    this.cache = join(hubCache(), getRepoFolderName({ name: this.name, type: 'model' }));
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

  async download(alsoFiles: readonly string[]): Promise<string> {
    const { name, revision, reference } = this;
    const client = { hubUrl: this.hubUrl, fetch: (url: unknown): Promise<Response> => this.get(String(url)) };
    const { sha: commit } = await withRetries(
      () => modelInfo({ ...client, name, revision, additionalFields: ['sha'] }),
      this.retries(name),
    );
    if (!DIGEST.test(commit)) throw new Error('no commit in its answer');
    const listed = new Map<string, ListFileEntry>();
    await withRetries(async () => {
      for await (const file of listFiles({ ...client, repo: name, revision: commit })) listed.set(file.path, file);
    }, this.retries(name));

    const folder = join(this.cache, 'snapshots', commit);
    const isListed = (path: string): boolean => listed.has(path);
    const fetchAll = async (paths: string[]): Promise<void> => {
      for (const path of paths.filter(isListed))
        await this.fetchFile(listed.get(path) as ListFileEntry, commit, folder);
    };
    await fetchAll([...SETTINGS_FILES, ...WEIGHT_FILES.filter((path) => path.endsWith('.json'))]);
    // Another architecture is refused before its gigabytes are fetched.
    readConfig(folder, reference);
    await fetchAll([...alsoFiles, ...weightFilesOf(folder, reference, isListed)]);
    if (revision !== commit && this.cached() !== folder) writeAtomically(join(this.cache, 'refs', revision), commit);
    return folder;
  }

  close(): void {
    this.lock?.release();
  }

  /** The token is not passed to the client, which refuses a mirror's unless it starts with hf_. */
  private async get(url: string, headers: object = {}): Promise<Response> {
    const login = this.refusedLogin ? undefined : accessToken();
    const all = { ...headers, ...(login && { authorization: `Bearer ${login.token}` }) };
    return httpGet(url, all, this.monitor.signal, SILENCE_MS).catch((error) => {
      // The hub refuses an expired login even for a public model.
      if (!(login && error instanceof HttpError && error.status === 401)) throw error;
      this.refusedLogin = login.source;
      return this.get(url, headers);
    });
  }

  private retries(name: string): Retries {
    return { name, waitsMs: WAITS_MS, monitor: this.monitor, hasFallback: () => this.cached() !== undefined };
  }

  /** One process fetches a model while others wait, so any half-written file that it finds was left by a kill. */
  private async takeLock(): Promise<Lock> {
    const folder = join(dirname(this.cache), '.locks', basename(this.cache), 'hubert-pretrain');
    const lock = await waitForLock(folder, `fetching ${this.name}`, this.monitor);
    if (fs.existsSync(this.cache)) removeLeftovers(this.cache, 2);
    return lock;
  }

  private async fetchFile(entry: ListFileEntry, commit: string, folder: string): Promise<void> {
    const link = join(folder, entry.path);
    if (fs.existsSync(link)) return;
    this.lock ??= await this.takeLock();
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
    const url = `${this.hubUrl}/${this.name}/resolve/${commit}/${encodeURIComponent(path)}`;
    // Large files are named by their SHA-256, and the others as git names them.
    const hash = lfs ? createHash('sha256') : createHash('sha1').update(`blob ${size}\0`);
    const file = new AtomicFile(to);
    const write = (bytes: Uint8Array): void => {
      file.write(bytes);
      hash.update(bytes);
    };
    try {
      const retries = this.retries(`${this.name} (${path})`);
      await download((headers) => this.get(url, headers), { held: 0, size, write }, retries);
      if (hash.digest('hex') !== digest) throw new Error(`${path} did not match its digest`);
      file.commit();
    } finally {
      file.discard();
    }
  }
}
