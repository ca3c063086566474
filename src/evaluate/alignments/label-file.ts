// A file of timed labels for each recording: TIMIT's, HTK's, Audacity's, and the xlabel form of CMU Arctic and Buckeye.
import { PretrainError } from '../../support/errors.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { type Fields, isTime, readFields } from './fields.js';
import { type PhoneTrack, type TimedLabel, trackOf } from './track.js';

const FORM = "Each line is a start, an end and a phone. Give --phones an aligner's output, and not its input.";
/** HTK's and HTS's BEFORE-PHONE+AFTER. */
const IN_CONTEXT = /^[^\s+-]+-([^\s+-]+)\+\S+$/;
const HTK_TICKS_PER_SECOND = 1e7;

export function labelFileTrack(path: string): PhoneTrack {
  const lines = [...readFields(path, FORM)];
  const headerEnd = lines.findIndex(({ fields }) => fields.join() === '#');
  const labels = headerEnd < 0 ? startsAndEnds(path, lines) : endsOnly(lines.slice(headerEnd + 1));
  if (labels.length === 0) throw new PretrainError(`${path} is empty. ${FORM}`);
  return trackOf(labels, path);
}

/** Whole numbers count samples in a .phn file, and HTK's 100 ns in any other. */
function startsAndEnds(path: string, all: Fields[]): TimedLabel[] {
  // Audacity puts the frequencies of a label on a line of their own.
  const lines = all.filter(({ fields }) => fields[0] !== '\\');
  const inTicks = lines.every(({ fields }) => /^\d+ \d+$/.test(fields.slice(0, 2).join(' ')));
  const isTimit = /\.phn$/i.test(path);
  const perSecond = !inTicks ? 1 : isTimit ? SAMPLE_RATE : HTK_TICKS_PER_SECOND;
  return lines.map(({ fields, time, error }) => {
    const [start, end] = [time(0) / perSecond, time(1) / perSecond];
    if (end < start) throw error(`the end, ${fields[1]}, is before the start, ${fields[0]}.`);
    // After the phone, HTK may give a score and the word.
    const hasScore = isTime(fields[3]?.replace(/^-/, ''));
    const text = hasScore ? fields[2] : fields.slice(2).join(' ');
    return { start, end, text: IN_CONTEXT.exec(text)?.[1] ?? text };
  });
}

/** xlabel: an end in seconds, a colour and a phone, perhaps with notes after a semicolon. */
function endsOnly(lines: Fields[]): TimedLabel[] {
  return lines.map(({ fields, time }, i) => ({
    start: i === 0 ? 0 : lines[i - 1].time(0),
    end: time(0),
    text: (fields[2] ?? '').replace(/;.*/, ''),
  }));
}
