// Do the labels belong to this audio? Any clustering of speech tells loud frames from quiet ones, so labels that
// cannot are shuffled, shifted or another corpus's. This needs no model, and so tells bad labels from bad training.
import type { Manifest } from '../data/manifest.js';
import type { Labels } from '../labels/label-files.js';
import { FRAME_HOP, FRAME_WINDOW } from '../support/frames.js';
import { chooseClips, readClips, UNWATCHED } from './clips.js';

const SAMPLE = { seconds: 240, excerptSeconds: 4 };
/** With fewer, most labels are never seen twice, and good labels would score as low as bad ones. */
const FEWEST_FRAMES_PER_CLASS = 10;
const FEWEST_CLIPS = 8;
const POWER_FLOOR = 1e-8;

interface LabelledSplit {
  manifest: Manifest;
  labels: Labels;
}

interface LabelledClip {
  labels: Int32Array;
  loudness: Float64Array;
}

/** The share of the variance in loudness that the labels predict, in the worst split that has enough audio. */
export async function labelAudioFit(
  splits: readonly LabelledSplit[],
  seed: number,
): Promise<{ label_audio_fit?: number }> {
  const fits: number[] = [];
  for (const { manifest, labels } of splits) {
    const chosen = chooseClips(manifest, { ...SAMPLE, seed, accept: labels.has });
    const clips: LabelledClip[] = [];
    for await (const { clip, samples } of readClips(chosen, 'Checking the labels', UNWATCHED)) {
      const { utterance, firstFrame, frames } = clip;
      clips.push({ labels: labels.read(utterance, firstFrame, frames), loudness: loudnessOf(samples, frames) });
    }
    const frames = clips.reduce((sum, clip) => sum + clip.labels.length, 0);
    if (clips.length >= FEWEST_CLIPS && frames >= FEWEST_FRAMES_PER_CLASS * labels.classes) {
      fits.push(explainedShare(clips, labels.classes));
    }
  }
  const known = fits.filter(Number.isFinite);
  return known.length > 0 ? { label_audio_fit: Math.min(...known) } : {};
}

/** Each frame's log power, less the clip's mean, which the recording level sets. */
function loudnessOf(samples: Float32Array, frames: number): Float64Array {
  const loudness = Float64Array.from({ length: frames }, (_, t) => {
    let [sum, squares] = [0, 0];
    for (let i = t * FRAME_HOP; i < t * FRAME_HOP + FRAME_WINDOW; i++) {
      sum += samples[i];
      squares += samples[i] * samples[i];
    }
    return Math.log(POWER_FLOOR + squares / FRAME_WINDOW - (sum / FRAME_WINDOW) ** 2);
  });
  const mean = loudness.reduce((sum, value) => sum + value, 0) / frames;
  return loudness.map((value) => value - mean);
}

/** R² of predicting each clip from the labels' mean loudness in the other clips, so that chance scores 0 or less. */
function explainedShare(clips: LabelledClip[], classes: number): number {
  const [sums, counts] = [new Float64Array(classes), new Float64Array(classes)];
  const tally = ({ labels, loudness }: LabelledClip, sign: number): void => {
    for (const [t, label] of labels.entries()) {
      sums[label] += sign * loudness[t];
      counts[label] += sign;
    }
  };
  for (const clip of clips) tally(clip, 1);
  let [residual, total] = [0, 0];
  for (const clip of clips) {
    tally(clip, -1);
    for (const [t, label] of clip.labels.entries()) {
      // The 1 draws a rare label's mean towards 0.
      residual += (clip.loudness[t] - sums[label] / (counts[label] + 1)) ** 2;
      total += clip.loudness[t] ** 2;
    }
    tally(clip, 1);
  }
  return 1 - residual / total;
}
