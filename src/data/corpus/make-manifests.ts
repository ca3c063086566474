// Makes the manifests of one corpus or several, for pretraining.

import { resolve } from 'node:path';
import { DETECTOR } from '../../audio/silero.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { bySplit, SPLITS, type Split } from '../../support/layout.js';
import { identityOf } from '../../support/paths.js';
import { type Entry, quoteName } from '../manifest.js';
import { type CorpusRecord, manifestFiles, placeOf, type Snapshot } from '../manifest-snapshot.js';
import { recordSplits, totalsOf, writeLeftOut } from '../manifest-writer.js';
import { listUtterances } from '../sources/list.js';
import { audioRoot, findPrepared, type Prepared, preparedEntries } from '../sources/prepared.js';
import type { LeftOut } from '../sources/source.js';
import { findSplits, type Where } from '../sources/splits.js';
import { type Built, type BuiltEntry, buildEntries, inFolderOrder, type KeyedListing } from './build.js';
import { cutByTable, cutByVoiceActivity } from './cuts.js';
import { divide, keepApart, leaveOutTrained, withCopies } from './hold-out.js';
import type { Stretch } from './same-audio.js';

/** What a recording's key has before its name. No name below a root starts with a slash. */
export function keyPrefix(corpus: string | undefined, belowValidPath: boolean): string {
  const start = (corpus === undefined ? '' : `/${corpus}`) + (belowValidPath ? '/valid' : '');
  return start && `${start}/`;
}

interface History {
  /** The audio that the starting model was trained on, which cannot validate. */
  trained(): Iterable<Stretch>;
  /** Its entries are made again. */
  stored?: Snapshot;
}

export async function snapshotCorpora(
  corpora: Where[],
  { trained, stored }: History,
  monitor: Monitor,
): Promise<Snapshot> {
  const [{ dataset, expDir, rootPath }] = corpora;
  const prepared = corpora.length === 1 && findPrepared(rootPath, dataset);
  if (prepared) return snapshotPrepared(prepared, corpora[0], monitor, stored);

  const listed: Listed[] = [];
  for (const where of corpora) listed.push(await listCorpus(where, monitor));
  const listings = listed.flatMap(({ train, valid }) => [train, valid]);
  const built = await buildEntries(listings, expDir, monitor);
  const leftOut = (): LeftOut[] =>
    built.flatMap((part, i) => part.leftOut.map((item) => ({ name: listings[i].keyOf(item), reason: item.reason })));
  for (const [i, part] of built.entries()) {
    if (part.entries.length === 0 && (i % 2 === 0 || corpora[i >> 1].validPath))
      throw nothingUsable(part, leftOut(), expDir);
    if (listings[i].chosen || part.entries.some(({ member }) => member)) part.entries = inFolderOrder(part.entries);
  }

  const parts = corpora.map((_, i) => ({ train: built[2 * i], valid: built[2 * i + 1] }));
  const validation = parts.map((part, i) => chooseValidation(part, corpora[i], trained, monitor));
  const all = (split: Split): BuiltEntry[] => parts.flatMap((part) => part[split].entries);
  for (const { train, valid } of parts)
    warnOfSameAudio(keepApart(train, all('valid')), train.root, valid.root, monitor);

  const records = corpora.map((where, i): CorpusRecord => {
    const { name, weight } = where;
    const [{ segments }, chosen] = [listed[i], listed[i].train.chosen || listed[i].valid.chosen || undefined];
    return {
      name,
      weight,
      dataset: where.dataset,
      rootPath: placeOf(expDir, where.rootPath),
      validation: validation[i],
      splits: bySplit((split) => ({
        root: placeOf(expDir, parts[i][split].root),
        ...totalsOf(parts[i][split].entries),
      })),
      chosen,
      segments,
      detector: SPLITS.some((split) => parts[i][split].detected) ? DETECTOR : undefined,
    };
  });
  const splits = bySplit((split) => ({ root: parts[0][split].root, entries: all(split) }));
  const [silent, measured] = (['silent', 'measured'] as const).map((key) =>
    built.reduce((sum, part) => sum + part[key], 0),
  );
  return {
    ...records[0],
    splits: await recordSplits(expDir, splits, leftOut(), monitor, stored),
    corpora: records.length > 1 ? records : undefined,
    silentShare: measured > 0 ? silent / measured : undefined,
  };
}

async function snapshotPrepared(
  prepared: Prepared,
  where: Where,
  monitor: Monitor,
  stored?: Snapshot,
): Promise<Snapshot> {
  if (where.validPath || where.segments) {
    throw new UsageError(
      `${where.rootPath} is already prepared, and ${where.validPath ? '--valid-path' : '--segments'} would change ` +
        'its manifests. Leave that flag out, or point --root-path at the audio itself.',
    );
  }
  const listed = bySplit((split) => ({
    root: audioRoot(prepared.folder, prepared.manifests[split]),
    entries: [...preparedEntries(prepared.manifests[split])],
  }));
  const { dataset, expDir, rootPath } = where;
  const splits = await recordSplits(expDir, listed, [], monitor, stored);
  return { dataset, rootPath: placeOf(expDir, rootPath), validation: 'prepared', splits, labels: prepared.labels };
}

/** `valid` is empty if a share must be held out. */
type Listed = Record<Split, KeyedListing> & { segments?: string };

async function listCorpus(where: Where, monitor: Monitor): Promise<Listed> {
  const { dataset, name, rootPath, validPath } = where;
  const places = findSplits(where);
  const all = await listUtterances(places.train, false, monitor);
  const own = places.valid
    ? await listUtterances(places.valid, false, monitor)
    : { ...all, utterances: [], leftOut: [] };
  const marked = validPath ? [] : all.utterances.filter(({ split }) => split === 'valid');
  const keyed = (belowValidPath: boolean): Pick<KeyedListing, 'keyOf' | 'cutsAtPauses'> => ({
    cutsAtPauses: dataset === 'folder' && where.segments === undefined,
    keyOf: (recording) => keyPrefix(name, belowValidPath) + recording.name,
  });
  const train = { ...all, ...keyed(false), utterances: all.utterances.filter(({ split }) => !split) };
  // A list outside the dev folders may speak of the audio in them.
  const listed = new Set(validPath ? [] : all.utterances.flatMap(({ name, split }) => (split ? [name] : [])));
  const unlisted = own.utterances.filter(({ name }) => !listed.has(name));
  const chosen = own.chosen || marked.length > 0;
  const valid = { ...own, ...keyed(Boolean(validPath)), chosen, utterances: unlisted.concat(marked) };

  const idle = all.utterances.length - train.utterances.length - marked.length;
  const unused = [
    ...places.unused,
    ...(idle > 0 ? [`${formatCount(idle, 'utterance')} of its ${validPath ? 'dev and ' : ''}test splits`] : []),
  ];
  if (unused.length > 0) monitor.report({ type: 'note', message: `Not used for pretraining: ${unused.join(', ')}.` });
  const roots = [train.root, ...(typeof places.train === 'string' ? [] : [rootPath]), valid.root];
  const segments = where.segments ? cutByTable([train, valid], where.segments, roots, monitor) : undefined;
  if (dataset === 'librilight') for (const listing of [train, valid]) await cutByVoiceActivity(listing, monitor);
  return { train, valid, segments };
}

function chooseValidation(
  { train, valid }: Record<Split, Built>,
  { validPath }: Where,
  trained: History['trained'],
  monitor: Monitor,
): CorpusRecord['validation'] {
  if (valid.entries.length > 0) leaveOutTrained(valid, trained());
  if (valid.entries.length > 0) return validPath ? 'valid-path' : 'dev-split';
  const divided = validPath ? 'all trained on' : divide(train.entries, { trained: trained(), mayCut: true });
  if (divided === 'all trained on') {
    throw new PretrainError(
      `The model of --init-from was trained on all of ${validPath ?? train.root}, so none of it can validate. ` +
        'Name other audio with --valid-path.',
    );
  }
  const [{ name: first }] = train.entries;
  if (divided === 'too little') {
    const path = resolve(train.root, first);
    throw new PretrainError(`${path} is the only recording, and too short to train on. Add more audio.`);
  }
  if (train.entries.every(({ name }) => name === first)) {
    const message =
      'There is one recording, so its end is the validation set, which flatters the model. See --valid-path.';
    monitor.report({ type: 'warning', message });
  }
  const parts = withCopies(divided);
  [train.entries, valid.entries] = [parts.train, parts.valid];
  return 'held-out';
}

/** Copies may be meant, as in a trial. One file that is reached twice is not. */
function warnOfSameAudio(
  pair: [Entry, Entry] | undefined,
  trainRoot: string,
  validRoot: string,
  monitor: Monitor,
): void {
  if (!pair) return;
  const [one, other] = [resolve(trainRoot, pair[0].name), resolve(validRoot, pair[1].name)];
  const problem = `All the training audio of ${trainRoot} is validation audio too: ${one} is ${pair[1].name}.`;
  const [first, second] = [one, other].map(identityOf);
  if (first !== undefined && first === second) throw new PretrainError(`${problem} Add other audio.`);
  monitor.report({ type: 'warning', message: `${problem} That flatters the model.` });
}

function nothingUsable({ root, leftOut }: Built, all: LeftOut[], expDir: string): PretrainError {
  if (leftOut.length === 0) return new PretrainError(`Found no audio to use in ${root}. Check the path.`);
  writeLeftOut(expDir, all);
  const examples = leftOut.slice(0, 3).map(({ name, reason }) => `\n  ${quoteName(name)}: ${reason}`);
  return new PretrainError(
    `No file in ${root} can be used. ${manifestFiles(expDir).leftOut} gives each reason, such as:${examples.join('')}`,
  );
}
