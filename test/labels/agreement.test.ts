import { expect, test } from 'vitest';
import { splitsDisagree } from '../../src/labels/agreement.js';
import { Random } from '../../src/support/random.js';

const CLASSES = 50;

/** Lines in which a class mostly stays or moves to one of the next `reach`, then renumbered by `name`. */
function lines(size, seed, { reach = 4, name = (label) => label } = {}) {
  const line = (utterance) => {
    const random = new Random('lines', seed, utterance);
    let label = 0;
    return Array.from({ length: 300 }, () => {
      label = (label + Math.floor(random.uniform() * (random.uniform() < 0.2 ? CLASSES : reach))) % CLASSES;
      return name(label);
    });
  };
  return { size, line };
}
const renumbered = { name: (label) => (11 * label + 3) % CLASSES };

test('splits that number their classes differently disagree, and others do not', () => {
  expect(splitsDisagree(lines(20, 1), lines(4, 2))).toBe(false);
  expect(splitsDisagree(lines(20, 1), lines(4, 2, { reach: 7 }))).toBe(false);
  expect(splitsDisagree(lines(20, 1), lines(4, 2, renumbered))).toBe(true);
});

test('too few labels, or labels with no pattern, raise no alarm', () => {
  expect(splitsDisagree(lines(20, 1), lines(1, 2, renumbered))).toBe(false);
  expect(splitsDisagree(lines(1, 1), lines(4, 2, renumbered))).toBe(false);
  expect(splitsDisagree(lines(20, 1, { reach: CLASSES }), lines(4, 2, { reach: CLASSES }))).toBe(false);
});
