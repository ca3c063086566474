// Which audio an utterance outside any manifest is, in the terms in which manifests tell theirs.

import { BadAudioError } from '../../audio/audio-file.js';
import { measureAudio } from '../../audio/check.js';
import { ignoring } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import type { InputAudio } from '../open-input.js';
import { withAudio } from '../sources/stored-audio.js';
import { unpack } from '../sources/unpack.js';
import type { Stretch } from './same-audio.js';

/** Decodes each recording once. What cannot be read has no stretch. */
export async function stretchesOf(inputs: readonly InputAudio[], monitor: Monitor): Promise<Stretch[]> {
  const recordings = new Map<string, Stretch | undefined>();
  const stretches: Stretch[] = [];
  for (const [done, { segment, ...input }] of inputs.entries()) {
    const key = JSON.stringify([input.file, input.member, input.channel]);
    if (!recordings.has(key)) recordings.set(key, await wholeOf(input, monitor).catch(ignoring(BadAudioError)));
    const whole = recordings.get(key);
    const offset = segment?.start ?? 0;
    if (whole)
      stretches.push({ ...whole, offset, samples: Math.min(segment?.end ?? Infinity, whole.samples) - offset });
    monitor.report({ type: 'progress', task: 'Checking audio', done: done + 1, total: inputs.length, unit: 'files' });
  }
  return stretches;
}

async function wholeOf({ file, member, channel }: InputAudio, monitor: Monitor): Promise<Stretch> {
  const audio = { path: file, ...member, channel };
  const whole = await withAudio(audio, await unpack(audio), (place) => measureAudio(place, () => stopIfAsked(monitor)));
  return { ...whole, whole: whole.samples };
}
