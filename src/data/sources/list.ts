// From a path that a user names to its utterances, for every command.

import { statSync } from 'node:fs';
import { basename, dirname, relative, resolve } from 'node:path';
import type { Monitor } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { isInside, systemPath } from '../../support/paths.js';
import { sourceNamed } from './choose.js';
import { isBlank } from './columns.js';
import { isAudio, mayBeAudio, namedAsAudio, type Tree } from './folder.js';
import { Lister, type Reading } from './lister.js';
import { type LeftOut, type Listing, renamed, type Utterance } from './source.js';

export function isFolder(path: string): boolean {
  return explained(path, () => statSync(systemPath(path))).isDirectory();
}

/** With `texts`, audio that has none is left out. Without, any file of a folder may be audio. */
export async function listUtterances(
  place: string | Tree,
  texts: boolean,
  monitor: Monitor,
  reading: Reading = {},
): Promise<Listing> {
  const tree = typeof place === 'string' && isFolder(place) ? { root: place, folders: [''], excluded: [] } : place;
  const listing = await (typeof tree === 'string'
    ? listFile(resolve(tree), texts, monitor, reading)
    : listTree(tree, texts, monitor, reading));
  const { root, leftOut } = listing;
  const utterances = listing.utterances.filter(({ name, member, text, isDraft }) => {
    if (!texts || text !== undefined) return true;
    if (isDraft) leftOut.push({ name, reason: "uncorrected draft: its text is the model's own" });
    else if (member || mayBeAudio(root, name)) leftOut.push({ name, reason: 'no transcript' });
    return false;
  });
  return { ...listing, utterances: inReadingOrder(utterances) };
}

async function listFile(path: string, texts: boolean, monitor: Monitor, reading: Reading): Promise<Listing> {
  const [root, name] = [dirname(path), basename(path)];
  if (!sourceNamed(name) && isAudio(root, name)) return { root, utterances: [{ name }], leftOut: [] };
  const lister = new Lister(root, texts, monitor, reading);
  const utterances = withoutRepeats(await lister.readAlone(name), lister.leftOut);
  if (utterances.length === 0) return { root, utterances, leftOut: lister.leftOut, chosen: true };

  // Names start below the folder that all files share, so that they stay the same when the corpus moves.
  const missing = lister.leftOut.filter((item) => namedAsAudio(item.name) && !item.name.startsWith(`${name}/`));
  const files = [...utterances.map((item) => item.member?.archive ?? item.name), ...missing.map((item) => item.name)];
  let shared = dirname(resolve(root, files[0]));
  for (const file of files)
    while (!isInside(shared, resolve(root, file)) && shared !== dirname(shared)) shared = dirname(shared);
  const moved = (other: string): string => relative(shared, resolve(root, other));
  return {
    root: shared,
    utterances: utterances.map((utterance) => renamed(utterance, moved)),
    leftOut: lister.leftOut.map((item) => ({ ...item, name: moved(item.name) })),
    chosen: true,
  };
}

async function listTree(tree: Tree, texts: boolean, monitor: Monitor, reading: Reading): Promise<Listing> {
  if (texts && tree.around) return listDevSplit(tree.around, monitor, reading);
  const { root } = tree;
  const lister = new Lister(resolve(root), texts, monitor, reading);
  await lister.readFound(await lister.search(tree));
  const { leftOut, named } = lister;
  const { described, unnamed, hasSplits } = lister.result(tree.otherSplits);
  const others = await listsOfOtherSplits(tree, monitor);
  const theirs = new Set(others.given.flatMap(({ utterances }) => utterances.map(keyOf)));
  const own = theirs.size > 0 ? described.filter((utterance) => !theirs.has(keyOf(utterance))) : described;
  const rest = unnamed.filter(({ name }) => !others.named.has(name));
  const chosen = hasSplits || named.size > 0 || rest.length < unnamed.length;
  return { root, utterances: withoutRepeats(own, leftOut).concat(rest), leftOut, chosen };
}

/** Lists outside the dev folders may hold their texts, or name more validation audio. */
async function listDevSplit(tree: Tree, monitor: Monitor, reading: Reading): Promise<Listing> {
  const lister = new Lister(resolve(tree.root), true, monitor, reading);
  await lister.readFound(await lister.search(tree));
  const { described, unnamed, leftOutOfDev: leftOut } = lister.result(tree.otherSplits);
  const utterances = withoutRepeats(
    described.filter(({ split }) => split),
    leftOut,
  ).concat(unnamed);
  return { root: tree.root, utterances: utterances.filter(({ split }) => split === 'valid'), leftOut, chosen: true };
}

/** The lists in dev/ and test/ may name audio that lies outside those folders, which is then not training audio. */
async function listsOfOtherSplits({ root, otherSplits = [] }: Tree, monitor: Monitor): Promise<Lister> {
  const lister = new Lister(resolve(root), false, monitor);
  const found = otherSplits.length > 0 ? await lister.search({ root, folders: otherSplits, excluded: [root] }) : [];
  await lister.readFound(found.filter((name) => !sourceNamed(name)?.unpack));
  return lister;
}

function keyOf({ name, segment, channel }: Utterance): string {
  return segment || channel !== undefined ? `${segment?.start} ${segment?.end} ${channel}/${name}` : name;
}

/** What a test or dev split lists is in no other, whichever file came first. */
function withoutRepeats(utterances: Utterance[], leftOut: LeftOut[]): Utterance[] {
  const rank = ({ split }: Utterance): number => [undefined, 'valid', 'test'].indexOf(split);
  const kept = new Map<string, Utterance>();
  for (const utterance of utterances) {
    const [{ name, text }, key] = [utterance, keyOf(utterance)];
    const first = kept.get(key);
    if (!first || rank(utterance) > rank(first)) kept.set(key, utterance);
    else if (utterance.label !== first.label) leftOut.push({ name, reason: 'listed again: its first label is used' });
    else if (isBlank(first.text)) first.text = isBlank(text) ? first.text : text;
    else if (!isBlank(text) && text !== first.text)
      leftOut.push({ name, reason: 'listed again: its first text is used' });
  }
  return [...kept.values()];
}

/** Packed recordings come last, as they lie in their archives, which can then be read in one pass. */
export function inReadingOrder(utterances: Utterance[]): Utterance[] {
  const archives = new Map<string, number>();
  const placeOf = ({ member }: Utterance): number => {
    if (!member || !('index' in member)) return 0;
    if (!archives.has(member.archive)) archives.set(member.archive, archives.size + 1);
    return (archives.get(member.archive) as number) * 2 ** 32 + member.index;
  };
  for (const utterance of utterances) placeOf(utterance);
  return archives.size === 0 ? utterances : utterances.sort((a, b) => placeOf(a) - placeOf(b));
}
