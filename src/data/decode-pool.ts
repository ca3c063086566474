// Decodes audio in worker threads, a bounded distance ahead of whoever consumes it.
import { Worker } from 'node:worker_threads';
import { SAMPLE_RATE } from '../support/frames.js';
import { bundledPath } from '../support/package.js';
import type { InputAudio } from './open-input.js';
import type { EntrySpan } from './utterances.js';

/** 15 MB of samples. The consumer's thread may be busy for seconds, so each worker is handed its work in advance. */
const SAMPLES_AHEAD_PER_WORKER = 240 * SAMPLE_RATE;
const MIN_JOBS_AHEAD = 2;
const MAX_JOBS_AHEAD = 256;
/** A thread takes a fifth of a second to start and warm up, so it waits this long for another pool to take it. */
const REST_MS = 5000;

export interface DecodeRequest {
  span: EntrySpan;
  /** Asks for the span's MFCC features in place of its samples. */
  mfcc?: { meanNorm: boolean };
}

/** The start of an input whose length is not known: `limit` samples, or all if it has fewer. */
export interface InputRequest {
  input: InputAudio;
  limit: number;
}

type Work = DecodeRequest | InputRequest;
const samplesOf = (work: Work): number => ('span' in work ? work.span.samples : work.limit);

/** The values, or why the file could not be read: a whole message, and for a bad file its reason alone. */
export type Decoded =
  | { values: Float32Array; remark?: string; problem?: undefined }
  | { values?: undefined; problem: string; reason?: string };

/** Threads start when first needed, and keep the process alive only while they have work. */
export class DecodePool {
  private readonly threads: DecodeThread[];

  constructor(workers: number) {
    this.threads = Array.from({ length: Math.max(1, workers) }, () => DecodeThread.take());
  }

  /** Each job with what its requests gave, in order. */
  async *decodeAhead<Job>(
    jobs: Iterable<Job>,
    requestsOf: (job: Job) => Work[],
  ): AsyncGenerator<[Job, Decoded[]], void> {
    const started: { job: Job; samples: number; results: Promise<Decoded[]> }[] = [];
    const limit = SAMPLES_AHEAD_PER_WORKER * this.threads.length;
    let ahead = 0;
    // It grows with each job that is taken, so that a short run decodes little that it will never use.
    let jobsAhead = MIN_JOBS_AHEAD * this.threads.length;
    const takeOldest = async (): Promise<[Job, Decoded[]]> => {
      const [{ job, samples, results }] = started.splice(0, 1);
      ahead -= samples;
      jobsAhead = Math.min(MAX_JOBS_AHEAD, jobsAhead + 1);
      return [job, await results];
    };
    for (const job of jobs) {
      const requests = requestsOf(job);
      const samples = requests.reduce((sum, request) => sum + samplesOf(request), 0);
      const results = Promise.all(requests.map((request) => this.leastBusy().decode(request)));
      // A failure is thrown when its turn comes, and not at all if the consumer stops before.
      results.catch(() => {});
      started.push({ job, samples, results });
      ahead += samples;
      while (started.length > (ahead > limit ? MIN_JOBS_AHEAD : jobsAhead)) yield await takeOldest();
    }
    while (started.length > 0) yield await takeOldest();
  }

  async close(): Promise<void> {
    await Promise.all(this.threads.splice(0).map((thread) => thread.release()));
  }

  private leastBusy(): DecodeThread {
    return this.threads.reduce((best, thread) => (thread.backlog < best.backlog ? thread : best));
  }
}

class DecodeThread {
  private static readonly resting = new Map<DecodeThread, NodeJS.Timeout>();

  /** The samples asked for and not yet delivered. */
  backlog = 0;
  private worker: Worker | undefined;
  private readonly waiting: { resolve(decoded: Decoded): void; reject(error: unknown): void }[] = [];
  /** A thread keeps the latest input open, and that must not outlast the job. */
  private hasOpenInput = false;

  static take(): DecodeThread {
    const [thread = new DecodeThread()] = DecodeThread.resting.keys();
    clearTimeout(DecodeThread.resting.get(thread));
    DecodeThread.resting.delete(thread);
    return thread;
  }

  async decode(request: Work): Promise<Decoded> {
    this.hasOpenInput ||= 'input' in request;
    this.worker ??= this.start();
    this.worker.ref();
    this.worker.postMessage(request);
    this.backlog += samplesOf(request);
    try {
      return await new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
    } finally {
      this.backlog -= samplesOf(request);
    }
  }

  async release(): Promise<void> {
    if (!this.worker || this.hasOpenInput || this.waiting.length > 0) await this.end();
    else DecodeThread.resting.set(this, setTimeout(() => this.end(), REST_MS).unref());
  }

  private async end(): Promise<void> {
    DecodeThread.resting.delete(this);
    this.worker?.removeAllListeners('message').ref();
    await this.worker?.terminate();
  }

  private start(): Worker {
    // The parent's flags, such as --eval or --inspect, are not meant for this script.
    const worker = new Worker(bundledPath('data/decode-worker'), { execArgv: [] });
    const fail = (error: unknown): void => {
      if (this.worker !== worker) return;
      this.worker = undefined;
      for (const { reject } of this.waiting.splice(0)) reject(error);
    };
    worker.on('error', fail);
    worker.on('exit', (code) => fail(new Error(`A decoding thread ended with code ${code}.`)));
    worker.on('message', (decoded: Decoded) => {
      this.waiting.shift()?.resolve(decoded);
      if (this.waiting.length === 0) worker.unref();
    });
    return worker;
  }
}
