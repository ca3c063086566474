// The files that an experiment is made of and made from, as the rule of support/outputs.ts needs to know them.

import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { isOwnCheckpoint } from '../checkpoints/own.js';
import { corporaOf, hasManifests, locate, manifestFiles, readSnapshot } from '../data/manifest-snapshot.js';
import { CLASSIFICATION_SCORES } from '../evaluate/classification.js';
import { RECOGNITION_SCORES } from '../evaluate/error-statistics.js';
import { isEdited } from '../evaluate/report/seal.js';
import { destinationOf } from '../export/destination.js';
import { EXPORT_NAMES, type ExportFormat } from '../export/options.js';
import { CODEBOOK_FILE } from '../labels/codebook.js';
import { labelPaths } from '../labels/record.js';
import { FINETUNE_SETTINGS } from '../settings/finetune.js';
import { PRETRAIN_SETTINGS } from '../settings/pretrain.js';
import { readRunSettings } from '../settings/stored.js';
import { PretrainError, UsageError, unless } from '../support/errors.js';
import { explained } from '../support/files.js';
import { checkpointSteps, iterationsIn, layout, type RunName, roundsIn, SPLITS } from '../support/layout.js';
import { beginsWith, type Kind } from '../support/outputs.js';

/** The stored settings that name something a run reads. The manifests say which parts of --root-path it reads. */
const READ_SETTINGS = Object.entries({ ...PRETRAIN_SETTINGS, ...FINETUNE_SETTINGS })
  .filter(([name, { type, change }]) => type.location && change !== 'call' && name !== 'rootPath')
  .map(([name]) => name);

/** A report or a comparison. */
export const PAGE: Kind = {
  name: 'a page that hubert-pretrain wrote',
  is: beginsWith(
    /^<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy"/,
  ),
  isEdited: (path) => isEdited(readFileSync(path, 'utf8')),
};

/** Whether a file lies at `path` that is not a page as we left it. */
export function isOthersPage(path: string): boolean {
  return explained(path, () => {
    const stats = statSync(path, { throwIfNoEntry: false });
    return (
      stats !== undefined && stats.size > 0 && (!stats.isFile() || !PAGE.is(path) || PAGE.isEdited?.(path) === true)
    );
  });
}

export function runsIn(expDir: string): RunName[] {
  return existsSync(layout.run(expDir, 'finetune')) ? [...iterationsIn(expDir), 'finetune'] : iterationsIn(expDir);
}

export function isExperiment(expDir: string): boolean {
  return runsIn(expDir).length > 0 || hasManifests(expDir);
}

/**
 * What no output may replace when a command is given these experiments or models: the models themselves, and the parts
 * and the inputs of the experiments that they lie in. It reads nothing until it is iterated.
 */
export function* filesBehind(...references: (string | undefined)[]): Generator<string> {
  for (const reference of references) {
    if (reference === undefined || !existsSync(reference)) continue;
    if (!canListAsExperiment(reference)) yield reference;
    // EXP/RUN/checkpoints/step-N/model.safetensors is the deepest way to name a model.
    const above = [0, 1, 2, 3, 4].map((levels) => resolve(reference, '../'.repeat(levels)));
    const expDir = above.find(canListAsExperiment);
    if (expDir !== undefined) yield* filesOf(expDir);
  }
}

/** A model may be a file, and a folder above it may be closed to us. */
function canListAsExperiment(path: string): boolean {
  return unless(PretrainError, () => explained(path, () => isExperiment(path))) ?? false;
}

/** A damaged record is passed over, since its experiment still gets a report that says so. */
function* filesOf(expDir: string): Generator<string> {
  const runs = runsIn(expDir).map((name) => layout.run(expDir, name));
  yield* [layout.manifests(expDir), layout.audioCache(expDir), layout.budget(expDir), ...runs];
  yield* roundsIn(expDir).map((round) => layout.round(expDir, round));
  for (const { files } of [RECOGNITION_SCORES, CLASSIFICATION_SCORES]) yield* files(expDir).map(dirname).slice(0, 1);
  for (const run of runs) {
    const { settings = {}, given } = unless(PretrainError, () => readRunSettings(run)) ?? {};
    const layers: Record<string, unknown>[] = [
      settings,
      ...(given ? [given.flags, given.file] : []).flatMap(({ all, each }) => [all, ...each]),
    ];
    const paths = layers.flatMap((values) => READ_SETTINGS.flatMap((name) => values[name]));
    yield* paths.filter((path) => typeof path === 'string');
  }
  for (const folder of [expDir, layout.run(expDir, 'finetune')].filter(hasManifests)) {
    for (const { splits } of unless(PretrainError, () => corporaOf(readSnapshot(folder))) ?? []) {
      yield* SPLITS.map((split) => locate(folder, splits[split].root));
    }
  }
}

/**
 * Refuses a folder in which other people's files have names that an experiment would write, as when a project with
 * fairseq's manifests/train.tsv is given as --exp-dir. Ours are told by the files that we always write before them.
 */
export function refuseForeignFiles(expDir: string, formats: readonly ExportFormat[] = [], home?: RunName): void {
  const foreign: string[] = [];
  const claim = (files: string[], signs: string[]): void => {
    if (!signs.some(existsSync)) foreign.push(...files.filter(existsSync));
  };
  for (const folder of [expDir, layout.run(expDir, 'finetune')]) {
    const { snapshot, journal, entries, fairseq, leftOut } = manifestFiles(folder);
    const texts = folder === expDir ? [] : SPLITS.map((split) => join(layout.manifests(folder), `${split}.txt`));
    claim([...SPLITS.map(fairseq), leftOut, ...texts], [snapshot, journal, ...SPLITS.map(entries)]);
  }
  for (const run of runsIn(expDir).map((name) => layout.run(expDir, name))) {
    const checkpoints = checkpointSteps(run).map((step) => layout.checkpoint(run, step));
    if (!checkpoints.some(isOwnCheckpoint)) {
      claim([layout.metrics(run), ...checkpoints], [layout.settings(run), layout.pendingSettings(run)]);
    }
    const labels = layout.labels(run);
    claim(
      [...SPLITS.map((split) => labelPaths.text(labels, split)), labelPaths.dictionary(labels)],
      [labelPaths.record(labels), labelPaths.index(labels, 'train'), join(labels, CODEBOOK_FILE)],
    );
  }
  const exports = layout.exports(home === 'finetune' ? layout.run(expDir, home) : expDir);
  const exported = (format: ExportFormat): string => join(exports, EXPORT_NAMES[format]);
  claim(formats.filter((format) => !mayExport(format, exported(format))).map(exported), [
    join(exports, 'origins.json'),
  ]);
  const page = layout.report(expDir);
  // In an experiment that has begun, it may be our page as an editor saved it. Training then sets it aside.
  const hasBegun = hasManifests(expDir) || hasManifests(layout.run(expDir, 'finetune'));
  if (!hasBegun && isOthersPage(page) && !explained(page, () => PAGE.is(page))) foreign.push(page);
  if (foreign.length === 0) return;
  throw new UsageError(
    `An experiment in ${expDir} would replace ${foreign.join(', ')}, which hubert-pretrain did not write. Choose ` +
      `another --exp-dir, or move ${foreign.length === 1 ? 'it' : 'them'} away.`,
  );
}

function mayExport(format: ExportFormat, output: string): boolean {
  return unless(PretrainError, () => destinationOf({ format, output, checkpoint: '', variant: [] })) !== undefined;
}
