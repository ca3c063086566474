// Checks of what a program passes, since plain JavaScript has no compiler to make them.
import { inspect } from 'node:util';
import { SELECTIONS } from '../checkpoints/find.js';
import { MACHINE_SETTINGS } from '../settings/common.js';
import { suggestion } from '../settings/table.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';
import { isObject } from '../support/json.js';

type Kind = Pick<is.ValueType<unknown>, 'expected'> & { accepts(value: unknown): boolean };

export const PATH = is.text('path', 'path');
export const SEED = is.whole(0, Number.MAX_SAFE_INTEGER);
export const PATHS: Kind = {
  expected: 'an array of paths',
  accepts: (value) => Array.isArray(value) && value.every(PATH.accepts),
};

export const COMPUTE_KINDS = {
  engine: MACHINE_SETTINGS.engine.type,
  device: MACHINE_SETTINGS.device.type,
  threads: MACHINE_SETTINGS.threads.type,
  cacheDir: PATH,
  libtorch: PATH,
};

export const OPEN_KINDS = { select: is.choice(SELECTIONS), normalize: is.toggle };

/** Refuses an option of `call` that is unknown, of the wrong kind, or `needed` and absent. Undefined is absent. */
export function checkCall<Options extends object>(
  call: string,
  options: Options,
  kinds: Record<keyof Options, Kind>,
  ...needed: (keyof Options & string)[]
): void {
  if (!isObject(options)) throw new UsageError(`${call} takes an object of options, not ${inspect(options)}.`);
  const known: Record<string, Kind> = kinds;
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (!Object.hasOwn(known, name)) {
      const names = Object.keys(known);
      throw new UsageError(
        `${call} has no option ${name}.${suggestion(name, names) || ` It has ${names.join(', ')}.`}`,
      );
    }
    const { accepts, expected } = known[name];
    if (!accepts(value)) throw new UsageError(`${call}: ${name} cannot be ${inspect(value)}. It must be ${expected}.`);
  }
  const absent = needed.find((name) => options[name] === undefined);
  if (absent) throw new UsageError(`${call} needs the option ${absent}: ${known[absent].expected}.`);
}
