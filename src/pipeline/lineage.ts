// The audio that a model was trained on, in its own run and in those that it started from.

import { existsSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type FindOptions, findCheckpoint } from '../checkpoints/find.js';
import { CHECKPOINT_FILES, openOwnModel } from '../checkpoints/own.js';
import { type Stretch, sharedWith, stretchAt } from '../data/corpus/same-audio.js';
import { StoredManifest } from '../data/manifest.js';
import { hasManifests, readSnapshot } from '../data/manifest-snapshot.js';
import { hasTranscribed, inheritedAudio } from '../data/transcripts/record.js';
import type { Phase, TrainedOn } from '../evaluate/trained-on.js';
import { readRunSettings } from '../settings/stored.js';
import { PretrainError, unless } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { checkpointSteps, iterationsIn, layout } from '../support/layout.js';

export class Lineage {
  private warned = false;

  /** `home` holds the manifests of the model's own run: it is an experiment, or a fine-tuning run. */
  constructor(
    readonly home: string,
    private readonly monitor: Monitor,
  ) {}

  /** Undefined if it was trained on none of them. */
  trainedOn(utterances: readonly Stretch[]): TrainedOn | undefined {
    const tuned = sharedWith(utterances, this.audio('finetuning'));
    const others = utterances.filter((utterance) => !tuned.has(utterance));
    const pretraining = others.length > 0 ? sharedWith(others, this.audio('pretraining')).size : 0;
    return tuned.size + pretraining > 0 ? { finetuning: tuned.size, pretraining } : undefined;
  }

  /** A model is still of use when the records of its training are damaged, so that is only a warning. */
  *audio(phase: Phase): Generator<Stretch> {
    try {
      // A Set's iterator visits what is added meanwhile, and nothing twice.
      const homes = new Set([this.home]);
      for (const home of homes) {
        const isFinetuning = hasTranscribed(home);
        if (isFinetuning === (phase === 'finetuning')) {
          const manifest = new StoredManifest(home, 'train', readSnapshot(home));
          for (let index = 0; index < manifest.size; index++) yield stretchAt(manifest, index);
        }
        // This record outlasts the earlier rounds' folders.
        const inherited = isFinetuning && phase === 'finetuning' && inheritedAudio(home);
        if (inherited) yield* inherited;
        else for (const earlier of startsOf(home)) homes.add(earlier);
      }
    } catch (error) {
      if (!(error instanceof PretrainError)) throw error;
      const message = `Not all that the model of ${this.home} was trained on is known. ${error.message}`;
      if (!this.warned) this.monitor.report({ type: 'warning', message });
      this.warned = true;
    }
  }
}

/** Of a model that lies in an experiment, as a checkpoint or as its --export. */
export function lineageOf(reference: string, options: FindOptions, monitor: Monitor): Lineage | undefined {
  const home = homeOf(reference, options);
  return home === undefined ? undefined : new Lineage(home, monitor);
}

/** Of a copy or an export that lies elsewhere, if one of these runs has a checkpoint with its encoder. */
export function lineageAmong(runs: readonly string[], fingerprint: string, monitor: Monitor): Lineage | undefined {
  const checkpoints = runs.flatMap((run) => checkpointSteps(run).map((step) => layout.checkpoint(run, step)));
  const found = checkpoints.find((folder) =>
    [CHECKPOINT_FILES.weights, CHECKPOINT_FILES.average].some((name) => fingerprintOf(folder, name) === fingerprint),
  );
  return found === undefined ? undefined : lineageOf(found, {}, monitor);
}

function fingerprintOf(checkpoint: string, weights: string): string | undefined {
  if (!existsSync(join(checkpoint, weights))) return undefined;
  const model = unless(PretrainError, () => openOwnModel(checkpoint, weights));
  const fingerprint = unless(PretrainError, () => model?.fingerprint);
  model?.close();
  return fingerprint;
}

function homeOf(reference: string, { pretrainingOnly }: FindOptions): string | undefined {
  if (!existsSync(reference)) return undefined;
  let path = realpathSync(findCheckpoint(reference, { select: 'latest', pretrainingOnly }) ?? reference);
  for (let above = dirname(path); above !== path; [path, above] = [above, dirname(above)]) {
    const homes =
      path === layout.checkpoints(above) ? [above, dirname(above)] : path === layout.exports(above) ? [above] : [];
    const home = homes.find(hasManifests);
    if (home) return home;
  }
  return undefined;
}

/** The homes of the models that its runs started from, where those still lie as they were named. */
function startsOf(home: string): string[] {
  const isFinetuning = hasTranscribed(home);
  const runs = isFinetuning ? [home] : iterationsIn(home).map((iteration) => layout.run(home, iteration));
  return runs.flatMap((run) => {
    const { checkpoint, initFrom, keepHead } = readRunSettings(run)?.settings ?? {};
    const start = isFinetuning ? checkpoint : initFrom;
    return (typeof start === 'string' && homeOf(start, { pretrainingOnly: !keepHead })) || [];
  });
}
