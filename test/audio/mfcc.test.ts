import { expect, test } from 'vitest';
import { MFCC_DIM, mfcc } from '../../src/audio/mfcc.js';
import { openSafetensors } from '../../src/formats/safetensors.js';
import { expectClose, fixture } from '../support/helpers.js';

const file = openSafetensors(fixture('mfcc.safetensors'));
const stored = new Map([...file.tensors].map(([name, tensor]) => [name, tensor.read()]));
file.close();

const column = (features, k) => features.filter((_, i) => i % MFCC_DIM === k);

test.each(['chirp', 'quiet', 'one frame', 'silence'])('MFCC of %s agree with torchaudio', (name) => {
  const [ours, theirs] = [mfcc(stored.get(`${name}.waveform`)), stored.get(`${name}.features`)];
  expectClose(ours, theirs, { tolerance: 1e-5 });
  // The first coefficient is so large that it would hide a fault in the deltas.
  for (let k = 0; k < MFCC_DIM; k++) expectClose(column(ours, k), column(theirs, k), { floor: 2e-3, name: `${k}` });
});

test('mean normalisation subtracts the mean of each column', () => {
  const normalised = mfcc(stored.get('chirp.waveform'), true);
  for (let k = 0; k < MFCC_DIM; k++) {
    const plain = column(stored.get('chirp.features'), k);
    const mean = plain.reduce((sum, value) => sum + value) / plain.length;
    expectClose(
      column(normalised, k),
      plain.map((value) => value - mean),
    );
  }
});

test('audio shorter than a window has no frames', () => {
  expect(mfcc(new Float32Array(399), true)).toHaveLength(0);
});
