// The report stage. It reads only summaries and one utterance, so that training can rewrite it as it goes.

import { basename, join, resolve } from 'node:path';
import { BadAudioError } from '../audio/audio-file.js';
import { readManifest } from '../data/manifest.js';
import { hasManifests, readSnapshot } from '../data/manifest-snapshot.js';
import { readCorpusSummary } from '../data/manifest-summary.js';
import { hasTranscribed, openTranscribed } from '../data/transcripts/record.js';
import { CLASSIFICATION_SCORES } from '../evaluate/classification.js';
import { chooseClips, FRAMES_PER_SECOND, readClip } from '../evaluate/clips.js';
import { RECOGNITION_SCORES } from '../evaluate/error-statistics.js';
import { EXAMPLE_FRAMES, evaluationFiles, readEvaluationFile, type StoredEvaluation } from '../evaluate/evaluation.js';
import { lastUpdate } from '../evaluate/patience.js';
import { TINTS } from '../evaluate/report/charts.js';
import { type Corpus, type Histogram, lengthHistogram } from '../evaluate/report/corpus.js';
import type { Conditions } from '../evaluate/report/overlay.js';
import type { ReportView, RunView } from '../evaluate/report/page.js';
import { sealed } from '../evaluate/report/seal.js';
import type { Utterance } from '../evaluate/report/utterance.js';
import { judge, type Meaning, type Schedule } from '../evaluate/verdict.js';
import { readMetrics } from '../formats/metrics-log.js';
import { openLabels } from '../labels/label-files.js';
import { type LabelRecord, readLabelRecord } from '../labels/record.js';
import { readRunSettings } from '../settings/stored.js';
import { keyOf } from '../settings/table.js';
import { ignoring, PretrainError, UsageError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { writeAtomically } from '../support/files.js';
import { SAMPLE_RATE } from '../support/frames.js';
import { layout, type RunName } from '../support/layout.js';
import { openNamedOutput, setAside } from '../support/outputs.js';
import { CLASSIFICATION } from '../train/tasks/classification.js';
import { MASKED_PREDICTION } from '../train/tasks/masked-prediction.js';
import { RECOGNITION } from '../train/tasks/recognition.js';
import { filesBehind, isExperiment, isOthersPage, PAGE, runsIn } from './experiment-files.js';

export { isExperiment };

/** Reads one part of the page. If its file is unusable, the page says so and goes without. */
type Attempt = <T>(read: () => T | Promise<T>) => Promise<T | undefined>;

/** Brings EXP/report.html up to date, at any stage of an experiment, and gives its path. An edited one is set aside. */
export async function writeReport(expDir: string, monitor?: Monitor): Promise<string> {
  refuseOthers([expDir]);
  const [path, page] = [layout.report(expDir), await drawPage([expDir])];
  if (isOthersPage(path)) setAside(path, monitor);
  writeAtomically(path, page);
  return path;
}

/** The page that a user asks for: the report of one experiment, or the comparison of several. Gives its path. */
export async function writePage(
  expDirs: string[],
  output = expDirs.length > 1 ? join(expDirs[0], 'comparison.html') : layout.report(expDirs[0]),
  overwrite = false,
): Promise<string> {
  if (expDirs.length > TINTS)
    throw new UsageError(`A page holds up to ${TINTS} experiments. Give --exp-dir fewer times.`);
  refuseOthers(expDirs);
  const file = openNamedOutput(output, PAGE, { flag: '--output', overwrite, inputs: filesBehind(...expDirs) });
  try {
    file.write(await drawPage(expDirs));
    file.commit();
    return output;
  } finally {
    file.discard();
  }
}

function refuseOthers(expDirs: string[]): void {
  const other = expDirs.find((expDir) => !isExperiment(expDir));
  if (other !== undefined) {
    throw new PretrainError(`${other} is not an experiment folder: it has no manifests and no run. Check --exp-dir.`);
  }
}

async function drawPage(expDirs: string[]): Promise<string> {
  const names = expDirs.map((expDir) => basename(resolve(expDir)));
  const titles = new Set(names).size === names.length ? names : expDirs;
  const views: ReportView[] = [];
  for (const [i, expDir] of expDirs.entries()) views.push(await viewOf(expDir, titles[i]));
  // Loaded here, since every command imports this file and few draw.
  if (views.length === 1) return sealed((await import('../evaluate/report/page.js')).reportPage(views[0]));
  return sealed((await import('../evaluate/report/comparison-page.js')).comparisonPage(views));
}

async function viewOf(expDir: string, title: string): Promise<ReportView> {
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
  const corpusIn = async (folder: string): Promise<Corpus | undefined> =>
    hasManifests(folder) ? attempt(() => viewOfCorpus(folder, attempt)) : undefined;
  const [corpus, finetuningCorpus] = [await corpusIn(expDir), await corpusIn(layout.run(expDir, 'finetune'))];
  const runs: RunView[] = [];
  for (const name of runsIn(expDir)) runs.push(await viewOfRun(expDir, name, attempt));
  const recognition = await readEach(() => RECOGNITION_SCORES.files(expDir), RECOGNITION_SCORES.read, attempt);
  const classification = await readEach(() => CLASSIFICATION_SCORES.files(expDir), CLASSIFICATION_SCORES.read, attempt);
  return {
    title,
    expDir: resolve(expDir),
    corpus,
    finetuningCorpus,
    runs,
    recognition,
    classification,
    problems: [...problems],
  };
}

async function readEach<T>(list: () => string[], read: (path: string) => T, attempt: Attempt): Promise<T[]> {
  const all = await Promise.all(((await attempt(list)) ?? []).map((path) => attempt(() => read(path))));
  return all.filter((item) => item !== undefined);
}

/** By a manifest's fingerprint. Kept for the next report, since one of millions of files takes seconds to read. */
const histograms = new Map<string, Histogram>();

async function viewOfCorpus(folder: string, attempt: Attempt): Promise<Corpus> {
  const { train } = readSnapshot(folder).splits;
  const lengths = await attempt(() => {
    if (!histograms.has(train.fingerprint)) {
      histograms.set(train.fingerprint, lengthHistogram(readManifest(folder, 'train').lengths, train));
    }
    return histograms.get(train.fingerprint);
  });
  return { ...readCorpusSummary(folder), lengths };
}

async function viewOfRun(expDir: string, name: RunName, attempt: Attempt): Promise<RunView> {
  const run = layout.run(expDir, name);
  const settings = (await attempt(() => readRunSettings(run)?.settings)) ?? {};
  const records = (await attempt(() => readMetrics(run))) ?? [];
  const planned = verdictSchedule(settings);
  const schedule = { ...planned, maxUpdates: lastUpdate(records, planned, meaningOf(name, settings)) };
  const labels = await attempt(() => readLabelRecord(layout.labels(run)));
  const stored = await readEach(() => evaluationFiles(run), readEvaluationFile, attempt);
  // Scores of labels that have since been made again would mislead.
  const current = stored.filter(({ codebook }) => codebook === labels?.codebook);
  const isOwnModel = ({ checkpoint }: StoredEvaluation): boolean => !checkpoint || checkpoint.step !== undefined;
  const evaluations = current.filter(isOwnModel);
  return {
    name,
    settings: Object.fromEntries(Object.entries(settings).map(([name, value]) => [keyOf(name), value])),
    schedule,
    records,
    verdict: records.length > 0 ? judge(records, schedule, meaningOf(name, settings)) : undefined,
    labels,
    evaluations,
    otherModels: current.filter((evaluation) => !isOwnModel(evaluation)),
    utterance: labels && (await attempt(() => exampleUtterance(expDir, run, evaluations[0]))),
    conditions: (await attempt(() => conditionsOf(run, settings, labels))) ?? {},
  };
}

/** Fine-tuning validates without masks. */
function conditionsOf(run: string, settings: Record<string, unknown>, labels?: LabelRecord): Conditions {
  if (hasTranscribed(run)) {
    const transcripts = openTranscribed(run, 'valid').texts;
    return { 'validation audio': readSnapshot(run).splits.valid.fingerprint, transcripts };
  }
  return {
    'validation audio': labels?.splits.valid.manifest,
    labels: labels?.codebook,
    masks: [settings.maskProb, settings.maskLength],
    'loss weights': [settings.maskedWeight, settings.unmaskedWeight, settings.featureWeight],
  };
}

export function meaningOf(run: RunName, settings: object): Meaning {
  if (run !== 'finetune') return MASKED_PREDICTION;
  return 'task' in settings && settings.task === 'classify' ? CLASSIFICATION : RECOGNITION;
}

/** For a verdict, a run's warm-up lasts as long as the longest of the settings that hold it back at first. */
export function verdictSchedule(settings: Record<string, unknown>): Required<Schedule> {
  const { warmupUpdates, headOnlyUpdates, freezeEncoderUpdates, maxUpdates = Infinity, emaDecay = 0 } = settings;
  return {
    warmupUpdates: Math.max(...[warmupUpdates, headOnlyUpdates, freezeEncoderUpdates].map((n) => Number(n ?? 0))),
    maxUpdates: Number(maxUpdates),
    emaDecay: Number(emaDecay),
    patience: Number(settings.patience ?? 0),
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
    const samples = await readClip(clip).catch(ignoring(BadAudioError));
    const startSeconds = manifest.span(utterance).offset / SAMPLE_RATE + firstFrame / FRAMES_PER_SECOND;
    return { name: manifest.name(utterance), startSeconds, samples, frames, phones, tracks };
  } finally {
    labels.close();
  }
}
