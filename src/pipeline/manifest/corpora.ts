// From --root-path, [[corpus]] and --balance to the corpora of an experiment.

import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { sharesOf } from '../../data/balance.js';
import { demoCorpus } from '../../data/corpus/demo.js';
import { corporaOf, DATASETS, type Dataset, locate, type Snapshot } from '../../data/manifest-snapshot.js';
import type { Where } from '../../data/sources/splits.js';
import type { CORPUS_SETTINGS } from '../../settings/pretrain.js';
import type { TypedOptions } from '../../settings/table.js';
import { UsageError } from '../../support/errors.js';
import { formatCount } from '../../support/format.js';
import { iterationsIn, layout } from '../../support/layout.js';

/** What is left out is as the manifests were made, if there are any. */
export type CorporaOptions = TypedOptions<typeof CORPUS_SETTINGS> & { dataset: Dataset; expDir: string };
type CorpusOptions = NonNullable<CorporaOptions['corpus']>[number];

/** In the order of the stored ones, if there are any. */
export function corporaFor(options: CorporaOptions, stored: Snapshot | undefined): Where[] {
  const { dataset, expDir, validPath, segments } = options;
  const records = stored ? corporaOf(stored) : [];
  let given: CorpusOptions[] = [
    ...[options.rootPath ?? []].flat().map((rootPath) => ({ rootPath })),
    ...(options.corpus ?? []),
  ];
  if (dataset === 'demo') given = [{ rootPath: demoCorpus(expDir) }];
  if (given.length === 0)
    given = stored ? records.map(({ rootPath }) => ({ rootPath: locate(expDir, rootPath) })) : [{ rootPath: 'data' }];
  const several = given.length > 1;
  if (stored && given.length !== records.length) {
    const made = `${formatCount(records.length)} ${records.length > 1 ? 'corpora' : 'corpus'}`;
    throw new UsageError(
      `${expDir} was made from ${made}, not ${given.length}. Name all or none, or use a new --exp-dir.`,
    );
  }
  if (several && (validPath || segments)) {
    const key = validPath ? 'valid-path' : 'segments';
    throw new UsageError(`--${key} is for one corpus. With several, give ${key} in a [[corpus]] of the config file.`);
  }

  const paths = given.map(({ rootPath }) => resolve(rootPath));
  const names = namesFor(given, paths);
  const twice = names.findIndex((name, i) => names.indexOf(name) < i || paths.indexOf(paths[i]) < i);
  if (twice >= 0) {
    throw new UsageError(
      `The corpus ${given[twice].name ?? paths[twice]} is given twice. To draw more of it, give it a weight in [[corpus]].`,
    );
  }
  // The same corpora may come in another order. Those that have moved keep their order.
  const matched = records.map((record) =>
    given.findIndex(({ name }, i) => (name ? name === record.name : paths[i] === locate(expDir, record.rootPath))),
  );
  const others = [...given.keys()].filter((i) => !matched.includes(i));
  const order = stored ? matched.map((i) => (i < 0 ? (others.shift() as number) : i)) : others;

  return order.map((i, place): Where => {
    const [corpus, record] = [{ validPath, segments, ...given[i] }, records.at(place)];
    const [kind, weight] = [
      corpus.dataset ?? (several ? record?.dataset : undefined) ?? dataset,
      corpus.weight ?? record?.weight,
    ];
    if (!DATASETS.includes(kind)) throw new UsageError(`--dataset is one of ${DATASETS.join(', ')}, not "${kind}".`);
    if (record && record.dataset !== kind) {
      throw new UsageError(`${expDir} was made with --dataset ${record.dataset}. Use a new --exp-dir for ${kind}.`);
    }
    if (weight !== undefined && !(weight > 0 && weight < Infinity)) {
      throw new UsageError(`The weight of ${paths[i]} cannot be ${weight}. It must be a number above 0.`);
    }
    const own = several ? { name: record?.name ?? names[i], weight } : {};
    const valid = corpus.validPath ? resolve(corpus.validPath) : undefined;
    return { ...own, dataset: kind, expDir, rootPath: paths[i], validPath: valid, segments: corpus.segments };
  });
}

function namesFor(given: CorpusOptions[], paths: string[]): string[] {
  const parts = paths.map((path) => path.split('/').filter(Boolean));
  const endings = (count: number): string[] => parts.map((path, i) => given[i].name ?? path.slice(-count).join('-'));
  let count = 1;
  while (new Set(endings(count)).size < paths.length && parts.some(({ length }) => length > count)) count++;
  return endings(count);
}

/** The shares may change until there are labels, whose clusters depend on them as training does. */
export function withBalance(
  snapshot: Snapshot,
  stored: Snapshot | undefined,
  balance: number | undefined,
  expDir: string,
): Snapshot {
  if (balance !== undefined && !(balance >= 0 && balance <= 1)) {
    throw new UsageError(`--balance cannot be ${balance}. It must be from 0 (equal shares) to 1 (shares by hours).`);
  }
  if (!snapshot.corpora) {
    if ((balance ?? 1) === 1) return snapshot;
    throw new UsageError('--balance is for several corpora. Give --root-path once for each, or leave it out.');
  }
  const balanced = { ...snapshot, balance: balance ?? snapshot.balance };
  const labelled = iterationsIn(expDir).some((iteration) => existsSync(layout.labels(layout.run(expDir, iteration))));
  if (!stored || !labelled || sharesOf(stored).join() === sharesOf(balanced).join()) return balanced;
  const weights = corporaOf(stored).map(({ name, weight = 1 }) => `${name} ${weight}`);
  throw new UsageError(
    `The labels in ${expDir} were made with --balance ${stored.balance ?? 1} and the weights ${weights.join(', ')}. ` +
      'Keep those, or use a new --exp-dir.',
  );
}
