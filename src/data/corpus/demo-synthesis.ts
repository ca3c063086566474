// A small formant synthesiser, after Klatt (1980): a buzz through four resonators in series, beside filtered noise.
import { SAMPLE_RATE } from '../../support/frames.js';
import type { Random } from '../../support/random.js';

export interface Voice {
  pitch: number;
  /** Scales every resonance: a shorter vocal tract has higher ones. */
  tract: number;
  /** The share of each sample that carries over to the next: the higher, the duller. */
  dullness: number;
  loudness: number;
}

interface Sound {
  /** In steps of 10 ms. */
  steps: number;
  formants?: [number, number, number];
  voicing?: number;
  /** A hiss: its centre in Hz, and its strength. */
  hiss?: [number, number];
}

const vowel = (...formants: [number, number, number]): Sound => ({ steps: 20, formants, voicing: 1 });
const sonorant = (...formants: [number, number, number]): Sound => ({ steps: 12, formants, voicing: 0.4 });

/** Named as in ARPAbet. They are slower than real speech, so that a masked span often lies within a word. */
const SOUNDS = {
  SIL: { steps: 14 },
  IY: vowel(270, 2290, 3010),
  EH: vowel(530, 1840, 2480),
  AA: vowel(730, 1090, 2440),
  AO: vowel(570, 840, 2410),
  UW: vowel(300, 870, 2240),
  M: sonorant(250, 1000, 2200),
  N: sonorant(250, 1600, 2700),
  L: sonorant(360, 1100, 2900),
  R: sonorant(380, 1150, 1550),
  S: { steps: 14, hiss: [5800, 0.5] },
  SH: { steps: 14, hiss: [2700, 0.6] },
  F: { steps: 12, hiss: [4200, 0.12] },
  Z: { steps: 12, formants: [240, 1400, 2500], voicing: 0.2, hiss: [5500, 0.3] },
} satisfies Record<string, Sound>;

export type Phone = keyof typeof SOUNDS;

const STEP = SAMPLE_RATE / 100;
const BANDWIDTHS = [90, 110, 170, 250];
const FOURTH_FORMANT = 3500;
/** How far each step moves the tongue and the volume towards the current phone's. */
const GLIDE = 0.6;
const ROOM_NOISE = 0.02;

class Resonator {
  private previous = 0;
  private beforePrevious = 0;

  /** Filters in place, with a gain of 1 at 0 Hz. */
  apply(samples: Float64Array, frequency: number, bandwidth: number): void {
    const radius = Math.exp((-Math.PI * bandwidth) / SAMPLE_RATE);
    const [b, c] = [2 * radius * Math.cos((2 * Math.PI * frequency) / SAMPLE_RATE), -radius * radius];
    for (let i = 0; i < samples.length; i++) {
      samples[i] = (1 - b - c) * samples[i] + b * this.previous + c * this.beforePrevious;
      this.beforePrevious = this.previous;
      this.previous = samples[i];
    }
  }
}

/** The phone of each 10 ms, with durations that vary a little. */
export function timePhones(phones: Phone[], random: Random): Phone[] {
  return phones.flatMap((phone) =>
    Array(Math.round(SOUNDS[phone].steps * (0.85 + 0.3 * random.uniform()))).fill(phone),
  );
}

/** Speaks `steps`, one phone for each 10 ms. */
export function speak(steps: Phone[], voice: Voice, random: Random): Float32Array {
  const output = new Float32Array(steps.length * STEP);
  const tract = BANDWIDTHS.map(() => new Resonator());
  const teeth = new Resonator();
  const formants = [500, 1500, 2500, FOURTH_FORMANT];
  const [buzz, hiss] = [new Float64Array(STEP), new Float64Array(STEP)];
  let [voicing, hissing, hissCentre, phase, carried] = [0, 0, 4000, 0, 0];

  for (const [step, phone] of steps.entries()) {
    const sound: Sound = SOUNDS[phone];
    for (const [i, target] of (sound.formants ?? []).entries()) formants[i] += GLIDE * (target - formants[i]);
    voicing += GLIDE * ((sound.voicing ?? 0) - voicing);
    hissing += GLIDE * ((sound.hiss?.[1] ?? 0) - hissing);
    hissCentre = sound.hiss?.[0] ?? hissCentre;
    // The pitch sinks through a sentence, as a speaker's does.
    const advance = (voice.pitch * (1.04 - (0.08 * step) / steps.length)) / SAMPLE_RATE;
    for (let i = 0; i < STEP; i++) {
      phase = (phase + advance) % 1;
      buzz[i] = voicing * (0.5 - phase);
      hiss[i] = 0.5 * hissing * (random.uniform() - 0.5);
    }
    for (const [i, resonator] of tract.entries()) resonator.apply(buzz, formants[i] * voice.tract, BANDWIDTHS[i]);
    teeth.apply(hiss, hissCentre * Math.sqrt(voice.tract), 1200);
    for (let i = 0; i < STEP; i++) {
      const sample = buzz[i] + hiss[i] + ROOM_NOISE * (random.uniform() - 0.5);
      carried = voice.dullness * carried + (1 - voice.dullness) * sample;
      output[step * STEP + i] = voice.loudness * carried;
    }
  }
  return output;
}
