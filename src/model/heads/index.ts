import { type CosineHead, cosineHead } from './cosine.js';
import { type CtcHead, ctcHead } from './ctc.js';
import type { Head, Units } from './head.js';

/** What a checkpoint says of its head. */
export type HeadDescription = CosineHead | CtcHead;

const HEADS = { units: cosineHead, ctc: ctcHead };

/** Of a model with no head, this has nothing. */
export function headOf({ head }: { head?: HeadDescription }): Partial<Head> {
  if (head === undefined) return {};
  if (!Object.hasOwn(HEADS, head?.kind)) return { problem: 'its head is not known' };
  return (HEADS[head.kind] as (head: HeadDescription) => Head)(head);
}

/** A head for masked prediction. It projects as `earlier` did, if that did, and else to `finalDim`. */
export function newUnitHead(
  { classes, codebook }: Units,
  finalDim: number,
  earlier?: HeadDescription,
): HeadDescription {
  return { kind: 'units', classes, finalDim: earlier?.kind === 'units' ? earlier.finalDim : finalDim, codebook };
}
