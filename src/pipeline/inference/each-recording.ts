// Going through a command's recordings, where one that cannot be read does not stop the others.
import { BadAudioError } from '../../audio/audio-file.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatDuration } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';

interface Outcome {
  failed: { audio: string; reason: string }[];
  /** As in "50 s of audio in 3.9 s". */
  times: string;
}

/** `work` gives the number of samples that it went through, and tells `onWindow` what share of the file is done. */
export async function eachRecording<Job extends { audio: string }>(
  task: string,
  jobs: readonly Job[],
  monitor: Monitor,
  work: (job: Job, onWindow: (share: number) => void) => Promise<number>,
): Promise<Outcome> {
  const failed: Outcome['failed'] = [];
  const started = performance.now();
  let samples = 0;
  const progress = (done: number): void =>
    monitor.report({ type: 'progress', task, done, total: jobs.length, unit: 'files' });

  for (const [i, job] of jobs.entries()) {
    await stopIfAsked(monitor);
    progress(i);
    try {
      samples += await work(job, (share) => progress(i + share));
    } catch (error) {
      if (!(error instanceof BadAudioError)) throw error;
      monitor.report({ type: 'warning', message: error.message });
      failed.push({ audio: job.audio, reason: error.reason });
    }
  }
  progress(jobs.length);
  const [length, time] = [samples / SAMPLE_RATE, (performance.now() - started) / 1000].map(formatDuration);
  return { failed, times: `${length} of audio in ${time}` };
}
