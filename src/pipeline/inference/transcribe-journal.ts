// What a job with an output folder has heard so far, so that it continues after a kill. It goes when the job ends.

import fs from 'node:fs';
import { join, resolve } from 'node:path';
import type { DecodeOptions } from '../../decode/index.js';
import { bytesOf } from '../../formats/tensor-file.js';
import { hashOf } from '../../support/digest.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { appendBatch, readBatches } from '../../support/journal.js';
import { stampOf } from '../../support/paths.js';
import { Random } from '../../support/random.js';
import { Checksum, RECORD_FOLDER } from '../../support/written.js';
import type { AudioInput } from './audio-inputs.js';
import type { Recogniser } from './recogniser.js';

export interface Journal {
  /** `part` tells apart what is kept of one input. */
  recall<Value>(input: AudioInput, part: unknown): Value | undefined;
  keep<Value>(input: AudioInput, part: unknown, value: Value): Value;
  remove(): void;
}

export async function openJournal(
  { output, lm, beamSize, lmWeight, wordScore, hotwords }: DecodeOptions<string> & { output?: string },
  model: Recogniser,
): Promise<Journal> {
  if (output === undefined) return { recall: () => undefined, keep: (_input, _part, value) => value, remove: () => {} };
  // A path may lead to other weights by now, so the model is told by what it makes of a second of noise.
  const probe = new Checksum();
  probe.add(bytesOf(await model.compute(new Random('probe').fillNormal(new Float32Array(SAMPLE_RATE), 0.1))));
  const job = [`${probe}`, model.vocabulary, lm && [resolve(lm), stampOf(lm)], beamSize, lmWeight, wordScore, hotwords];
  const path = join(output, RECORD_FOLDER, `heard-${hashOf(job)}`);
  const known = new Map(readBatches<[string, unknown]>(path));
  const keyOf = (input: AudioInput, part: unknown): string => hashOf([resolve(input.path), stampOf(input.file), part]);
  return {
    recall: <Value>(input: AudioInput, part: unknown) => known.get(keyOf(input, part)) as Value | undefined,
    keep<Value>(input: AudioInput, part: unknown, value: Value): Value {
      appendBatch(path, [[keyOf(input, part), value]]);
      return value;
    },
    remove: () => fs.rmSync(path, { force: true }),
  };
}
