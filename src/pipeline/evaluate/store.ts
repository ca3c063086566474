// Which stored scores an evaluation replaces. The run's own figures give way only to fuller or newer ones of their kind.
import { resolve } from 'node:path';
import { readEvaluation, type StoredEvaluation, writeEvaluation } from '../../evaluate/evaluation.js';
import type { Probe, ScoreName } from '../../evaluate/probes/probe.js';
import type { ProbeResults } from '../../evaluate/probes/run.js';
import { digestOfInputs } from '../../evaluate/score-files.js';
import { EVALUATE_DEFAULTS, type EvaluateOptions } from '../../settings/evaluate.js';
import { readRunSettings } from '../../settings/stored.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { NewerFormatError } from '../../support/stored-json.js';

/** Where the options differ from those that the run scores itself with, as a user would type them. */
export function otherFlags(run: string, options: EvaluateOptions, ownClasses: number): string | undefined {
  const own = unlessDamaged(() => readRunSettings(run)?.settings) ?? {};
  const { checkpoint, select, normalize, numClasses = ownClasses, phones } = options;
  const { maxMinutes = EVALUATE_DEFAULTS.maxMinutes, seed = EVALUATE_DEFAULTS.seed } = options;
  const flags = [
    checkpoint !== undefined && `--checkpoint ${checkpoint}`,
    (select === 'latest' ? checkpoint !== undefined : select) && `--select ${select}`,
    normalize !== undefined && (normalize ? '--normalize' : '--no-normalize'),
    numClasses !== ownClasses && `--num-classes ${numClasses}`,
    maxMinutes !== EVALUATE_DEFAULTS.maxMinutes && `--max-minutes ${maxMinutes}`,
    seed !== (own.seed ?? EVALUATE_DEFAULTS.seed) && `--seed ${seed}`,
    phones && own.phones && resolve(phones) !== resolve(String(own.phones)) && `--phones ${phones}`,
  ];
  return flags.filter(Boolean).join(' ') || undefined;
}

export function earlierEvaluation(run: string, flags?: string): StoredEvaluation | undefined {
  return unlessDamaged(() => readEvaluation(run, flags));
}

/** Scores can be worked out again, so damaged ones are simply replaced. */
function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof NewerFormatError || !(error instanceof PretrainError)) throw error;
    return undefined;
  }
}

/** The stored results that still hold, and the probes that have to be run. */
export function sortOut(
  probes: readonly Probe[],
  model: unknown,
  earlier?: StoredEvaluation,
): { known: ProbeResults; due: Probe[]; probeInputs: StoredEvaluation['probeInputs'] } {
  const sorted: ReturnType<typeof sortOut> = { known: {}, due: [], probeInputs: {} };
  for (const probe of probes) {
    const inputs = digestOfInputs(
      model,
      probe.identity,
      probe.passages.map(({ name, digest }) => [name, digest]),
    );
    const names = Object.keys(probe.about) as ScoreName[];
    const isKnown = names.every((name) => earlier?.probeInputs?.[name] === inputs);
    if (!isKnown) sorted.due.push(probe);
    for (const name of names) {
      if (isKnown) sorted.known[name] = earlier?.probes?.[name];
      sorted.probeInputs = { ...sorted.probeInputs, [name]: inputs };
    }
  }
  return sorted;
}

export function storeEvaluation(
  run: string,
  now: StoredEvaluation,
  earlier: StoredEvaluation | undefined,
  monitor: Monitor,
): void {
  const fullest = earlier && earlier.codebook === now.codebook ? merged(earlier, now) : now;
  if (fullest !== earlier) storeForReport(() => writeEvaluation(run, fullest), monitor);
}

/** What was measured on the same model before, and not now, is kept. */
function merged(earlier: StoredEvaluation, now: StoredEvaluation): StoredEvaluation {
  // A quick look, without the alignments or the layers, must not take their pictures out of the report.
  const isPoorer =
    (earlier.example?.phones && !now.example?.phones) || (earlier.layers.length > 0 && now.layers.length === 0);
  if (earlier.checkpoint && earlier.checkpoint.fingerprint !== now.checkpoint?.fingerprint) {
    return now.checkpoint && (!isPoorer || now.probes) ? now : earlier;
  }
  return {
    ...(isPoorer ? earlier : now),
    checkpoint: now.checkpoint,
    probes: { ...earlier.probes, ...now.probes },
    probeInputs: { ...earlier.probeInputs, ...now.probeInputs },
  };
}

/** Someone else's experiment may be read-only, and its scores are still wanted. */
export function storeForReport(write: () => void, monitor: Monitor): void {
  try {
    write();
  } catch (error) {
    if (!(error instanceof PretrainError)) throw error;
    monitor.report({ type: 'warning', message: `The scores are not stored for the report. ${error.message}` });
  }
}
