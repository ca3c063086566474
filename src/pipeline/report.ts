// The report stage. It reads only summaries and one utterance, so that training can rewrite it as it goes.

import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { BadAudioError } from '../audio/audio-file.js';
import { readManifest } from '../data/manifest.js';
import { hasManifests, readSnapshot } from '../data/manifest-snapshot.js';
import { readCorpusSummary } from '../data/manifest-summary.js';
import { chooseClips, FRAMES_PER_SECOND, readClip } from '../evaluate/clips.js';
import { EXAMPLE_FRAMES, readEvaluation, type StoredEvaluation } from '../evaluate/evaluation.js';
import { type Corpus, type Histogram, lengthHistogram } from '../evaluate/report/corpus.js';
import { type RunView, reportPage } from '../evaluate/report/page.js';
import type { Utterance } from '../evaluate/report/utterance.js';
import { judge, type Meaning, type Schedule } from '../evaluate/verdict.js';
import { readMetrics } from '../formats/metrics-log.js';
import { openLabels } from '../labels/label-files.js';
import { readLabelRecord } from '../labels/record.js';
import { readRunSettings } from '../settings/stored.js';
import { keyOf } from '../settings/table.js';
import { PretrainError } from '../support/errors.js';
import { writeAtomically } from '../support/files.js';
import { SAMPLE_RATE } from '../support/frames.js';
import { iterationsIn, layout, type RunName } from '../support/layout.js';
import { MASKED_PREDICTION } from '../train/tasks/masked-prediction.js';
import { RECOGNITION } from '../train/tasks/recognition.js';

/** Reads one part of the page. If its file is unusable, the page says so and goes without. */
type Attempt = <T>(read: () => T | Promise<T>) => Promise<T | undefined>;

/** Writes EXP/report.html, or `output`, at any stage of an experiment. Gives its path. */
export async function writeReport(expDir: string, output = layout.report(expDir)): Promise<string> {
  const names: RunName[] = iterationsIn(expDir);
  if (existsSync(layout.run(expDir, 'finetune'))) names.push('finetune');
  if (names.length === 0 && !hasManifests(expDir)) {
    throw new PretrainError(`${expDir} is not an experiment folder: it has no manifests and no run. Check --exp-dir.`);
  }
  const problems = new Set<string>();
  const attempt: Attempt = async (read) => {
    try {
      return await read();
    } catch (error) {
      if (!(error instanceof PretrainError)) throw error;
      problems.add(error.message);
      return undefined;
    }
  };
  const corpus = hasManifests(expDir) ? await attempt(() => viewOfCorpus(expDir, attempt)) : undefined;
  const runs: RunView[] = [];
  for (const name of names) runs.push(await viewOfRun(expDir, name, attempt));
  writeAtomically(output, reportPage({ title: basename(resolve(expDir)), corpus, runs, problems: [...problems] }));
  return output;
}

/** Kept for the next report, since a manifest of millions of files takes seconds to read. */
let lastLengths: { manifest: string; histogram: Histogram } | undefined;

async function viewOfCorpus(expDir: string, attempt: Attempt): Promise<Corpus> {
  const { train } = readSnapshot(expDir).splits;
  const lengths = await attempt(() => {
    if (lastLengths?.manifest !== train.fingerprint) {
      const histogram = lengthHistogram(readManifest(expDir, 'train').lengths, train);
      lastLengths = { manifest: train.fingerprint, histogram };
    }
    return lastLengths.histogram;
  });
  return { ...readCorpusSummary(expDir), lengths };
}

async function viewOfRun(expDir: string, name: RunName, attempt: Attempt): Promise<RunView> {
  const run = layout.run(expDir, name);
  const settings = (await attempt(() => readRunSettings(run)?.settings)) ?? {};
  const records = (await attempt(() => readMetrics(run))) ?? [];
  const schedule = verdictSchedule(settings);
  const labels = await attempt(() => readLabelRecord(layout.labels(run)));
  const stored = await attempt(() => readEvaluation(run));
  // Scores of labels that have since been made again would mislead.
  const evaluation = stored?.codebook === labels?.codebook ? stored : undefined;
  return {
    name,
    settings: Object.fromEntries(Object.entries(settings).map(([name, value]) => [keyOf(name), value])),
    schedule,
    records,
    verdict: records.length > 0 ? judge(records, schedule, meaningOf(name)) : undefined,
    labels,
    evaluation,
    utterance: labels && (await attempt(() => exampleUtterance(expDir, run, evaluation))),
  };
}

export function meaningOf(run: RunName): Meaning {
  return run === 'finetune' ? RECOGNITION : MASKED_PREDICTION;
}

/** For a verdict, a run's warm-up lasts as long as the longest of the settings that hold it back at first. */
export function verdictSchedule(settings: Record<string, unknown>): Required<Schedule> {
  const { warmupUpdates, headOnlyUpdates, freezeEncoderUpdates, maxUpdates = Infinity, emaDecay = 0 } = settings;
  return {
    warmupUpdates: Math.max(...[warmupUpdates, headOnlyUpdates, freezeEncoderUpdates].map((n) => Number(n ?? 0))),
    maxUpdates: Number(maxUpdates),
    emaDecay: Number(emaDecay),
  };
}

async function exampleUtterance(
  expDir: string,
  run: string,
  scores?: StoredEvaluation,
): Promise<Utterance | undefined> {
  const example = scores?.example;
  const split = example?.split ?? 'valid';
  const manifest = readManifest(expDir, split);
  const labels = openLabels(layout.labels(run), split, manifest);
  try {
    const excerptSeconds = EXAMPLE_FRAMES / FRAMES_PER_SECOND;
    const clips = example
      ? [{ ...example, manifest }]
      : chooseClips(manifest, { seconds: 10 * excerptSeconds, excerptSeconds, seed: 0, accept: labels.has });
    const clip = clips.find(({ frames }) => frames === EXAMPLE_FRAMES) ?? clips.at(0);
    if (!clip) return undefined;
    const { utterance, firstFrame, frames, phones } = clip;
    const tracks: Utterance['tracks'] = [{ name: 'labels', units: labels.read(utterance, firstFrame, frames) }];
    if (example?.units) tracks.push({ name: `layer ${scores?.bestLayer}`, units: example.units });
    // The folder may have been copied off a cluster without its corpus.
    const samples = await readClip(clip).catch((error) => {
      if (error instanceof BadAudioError) return undefined;
      throw error;
    });
    const startSeconds = manifest.span(utterance).offset / SAMPLE_RATE + firstFrame / FRAMES_PER_SECOND;
    return { name: manifest.name(utterance), startSeconds, samples, frames, phones, tracks };
  } finally {
    labels.close();
  }
}
