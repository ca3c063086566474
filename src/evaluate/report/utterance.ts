// One utterance's spectrogram above its phones and its units.
import { MFCC_HOP } from '../../audio/mfcc.js';
import { powerSpectra, SPECTRUM_BINS } from '../../audio/mfcc-spectrum.js';
import { frameCount, SAMPLE_RATE } from '../../support/frames.js';
import { PHONE_STEPS_PER_SECOND, type PhoneTrack } from '../alignments/track.js';
import { FRAMES_PER_SECOND } from '../clips.js';
import { exactAxis, Frame, shortNumber, WIDE_WIDTH } from './axes.js';
import { figure, type Html, html } from './html.js';
import { heatMap } from './png.js';

export interface Utterance {
  name: string;
  /** Where the excerpt starts in its recording. */
  startSeconds: number;
  /** Absent if the audio cannot be read now. */
  samples?: Float32Array;
  frames: number;
  phones?: PhoneTrack;
  tracks: { name: string; units: ArrayLike<number> }[];
}

interface Span {
  name: string;
  /** In seconds from the start of the excerpt. */
  start: number;
  end: number;
  colour: string;
}

const EMBERS = [0x07061a, 0x3b0f70, 0x8c2981, 0xde4968, 0xfe9f6d, 0xfcfdbf];
const SHOWN_DECIBELS = 70;
const [SPECTROGRAM_HEIGHT, ROW_HEIGHT, ROW_GAP] = [200, 26, 3];
const GOLDEN_ANGLE = 137.508;

export function utteranceFigure({ name, startSeconds, samples, frames, phones, tracks }: Utterance): Html {
  const seconds = frames / FRAMES_PER_SECOND;
  const time = exactAxis(0, seconds, (value) => `${shortNumber(value)} s`, 0, 8);
  const pitch = exactAxis(0, SAMPLE_RATE / 2000, (value) => `${value} kHz`);
  const frame = new Frame({ width: WIDE_WIDTH, height: SPECTROGRAM_HEIGHT }, time, pitch);
  const rows = [
    ...(phones ? [{ name: 'phones', spans: phoneSpans(phones) }] : []),
    ...tracks.map(({ name, units }) => ({ name, spans: unitSpans(units) })),
  ];
  const drawn = rows.map(({ name, spans }, row) => {
    const y = row * (ROW_HEIGHT + ROW_GAP);
    return html`<text class="y" font-size="10" x="${frame.left - 6}" y="${y + ROW_HEIGHT / 2}">${name}</text>${spans.map((span) => drawSpan(frame, y, span))}`;
  });
  const picture =
    samples &&
    html`<image class="smooth" ${frame.box([0, 0], [seconds, pitch.high])} preserveAspectRatio="none" href="${spectrogram(samples)}"/>`;
  return figure(
    'One utterance and its units',
    html`${picture && frame.draw('Spectrogram', picture, false)}<svg viewBox="0 0 ${WIDE_WIDTH} ${rows.length * (ROW_HEIGHT + ROW_GAP)}" role="img" aria-label="Units">${drawn}</svg>`,
    html`<code>${name}</code>, from ${startSeconds.toFixed(1)} s. Good units change where the sound does. ${!samples && 'The audio could not be read, so there is no spectrogram.'}`,
    'wide',
  );
}

function phoneSpans(phones: PhoneTrack): Span[] {
  return phones.map(({ phone, start, end }) => ({
    name: phone,
    start: start / PHONE_STEPS_PER_SECOND,
    end: end / PHONE_STEPS_PER_SECOND,
    colour: '#dfe3ea',
  }));
}

/** Runs of one unit. Neighbouring numbers get hues that lie far apart. */
function unitSpans(units: ArrayLike<number>): Span[] {
  const spans: Span[] = [];
  for (let start = 0, end = 1; start < units.length; end++) {
    if (units[end] === units[start]) continue;
    const colour = `hsl(${Math.round(units[start] * GOLDEN_ANGLE) % 360} 65% ${72 + 6 * (units[start] % 3)}%)`;
    spans.push({ name: String(units[start]), start: start / FRAMES_PER_SECOND, end: end / FRAMES_PER_SECOND, colour });
    start = end;
  }
  return spans;
}

/** A name that is too wide for its span stands on end. */
function drawSpan(frame: Frame, y: number, { name, start, end, colour }: Span): Html {
  const [x, width] = [frame.x(start), frame.x(end) - frame.x(start)];
  const centre = `${(x + width / 2).toFixed(1)} ${y + ROW_HEIGHT / 2}`;
  const turn = width < 6 * name.length + 1 ? ' rotate(-90)' : '';
  return html`<rect class="span" x="${x}" y="${y}" width="${width.toFixed(1)}" height="${ROW_HEIGHT}" fill="${colour}"><title>${name}</title></rect>${width > 6 && html`<text class="span-name" transform="translate(${centre})${turn}">${name}</text>`}`;
}

function spectrogram(samples: Float32Array): string {
  // Pre-emphasis lifts the upper formants into view.
  const emphasised = samples.map((value, i) => value - 0.97 * samples[Math.max(0, i - 1)]);
  const columns = frameCount(samples.length, MFCC_HOP);
  const pair = new Float64Array(2 * SPECTRUM_BINS);
  let loudest = Number.NEGATIVE_INFINITY;
  const decibels = Array.from({ length: columns }, (_, t) => {
    powerSpectra(emphasised, t * MFCC_HOP, t * MFCC_HOP, pair);
    const column = Float32Array.from({ length: SPECTRUM_BINS }, (_, bin) => 10 * Math.log10(pair[2 * bin] + 1e-12));
    loudest = Math.max(loudest, ...column);
    return column;
  });
  const level = (t: number, row: number): number =>
    1 + (decibels[t][SPECTRUM_BINS - 1 - row] - loudest) / SHOWN_DECIBELS;
  return heatMap(columns, SPECTRUM_BINS, EMBERS, level);
}
