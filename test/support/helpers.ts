import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect } from 'vitest';
import type { ProgressEvent } from '../../src/support/events.js';
import { packagePath } from '../../src/support/package.js';

const folders: string[] = [];

export function removeScratch() {
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
}

/** An empty folder, removed when the test file ends. */
export function scratch() {
  folders.push(mkdtempSync(join(tmpdir(), 'test-')));
  return folders.at(-1) as string;
}

export const fixture = (name: string) => packagePath(`test/fixtures/${name}`);

/** Skips the test, saying why, when an extra is absent. CI installs every extra, so there it fails. */
export function needs(context: { skip(note: string): void }, present: unknown, what: string) {
  if (present) return;
  if (process.env.CI) throw new Error(`CI lacks ${what}`);
  context.skip(`needs ${what}`);
}

/** A path in the real speech that lies beside the checkout. */
export function realSpeech(context: { skip(note: string): void }, relative: string) {
  const path = resolve(packagePath('../shared/data'), relative);
  needs(context, existsSync(path), `real speech in ../shared/data/${relative}`);
  return path;
}

/** The Python that has the reference libraries: torchaudio, transformers, scikit-learn and the rest. */
export function referencePython(context: { skip(note: string): void }) {
  const python = process.env.REFERENCE_PYTHON;
  needs(context, python, 'REFERENCE_PYTHON, which .ci/install-extras sets up');
  return python as string;
}

/** A monitor that keeps what it is told. */
export function recorder() {
  const controller = new AbortController();
  const events: ProgressEvent[] = [];
  return {
    events,
    controller,
    signal: controller.signal,
    report: (event: ProgressEvent) => void events.push(event),
    messages: (type = 'note') => events.flatMap((e) => (e.type === type && 'message' in e ? [e.message] : [])),
  };
}

/** Asserts ‖actual − expected‖ ≤ tolerance · ‖expected‖ + floor. */
export function expectClose(actual: ArrayLike<number>, expected: ArrayLike<number>, options = {}) {
  const {
    tolerance = 1e-4,
    floor = 0,
    name = 'values',
  } = options as { tolerance?: number; floor?: number; name?: string };
  expect(actual.length, `length of ${name}`).toBe(expected.length);
  let [difference, norm] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    difference += (actual[i] - expected[i]) ** 2;
    norm += expected[i] ** 2;
  }
  expect(Math.sqrt(difference), `distance of ${name}`).toBeLessThanOrEqual(tolerance * Math.sqrt(norm) + floor);
}
