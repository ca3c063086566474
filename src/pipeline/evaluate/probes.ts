// From what the user gave to the probes that can be run on it.
import { abxProbe } from '../../evaluate/probes/abx.js';
import { listedItems, triphonesOf } from '../../evaluate/probes/abx-items.js';
import { ctcProbe } from '../../evaluate/probes/ctc.js';
import { type Passage, passagesOf } from '../../evaluate/probes/passages.js';
import { phoneProbe } from '../../evaluate/probes/phones.js';
import { type Probe, TooLittleError } from '../../evaluate/probes/probe.js';
import type { Sample } from '../../evaluate/sample.js';
import { EVALUATE_DEFAULTS, type EvaluateOptions, type Measure } from '../../settings/evaluate.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { transcribedPassages } from './transcribed.js';

interface Kind {
  measure: Measure;
  title: string;
  needs: string;
  /** Absent when what it needs was not given. */
  open?: false | (() => Promise<Probe>);
}

export async function openProbes(options: EvaluateOptions, sample: Sample, monitor: Monitor): Promise<Probe[]> {
  const { measures, abxItems, transcripts, maxMinutes, seed = EVALUATE_DEFAULTS.seed } = options;
  const isAligned = sample.clips.some(({ phones }) => phones);
  let read: Passage[] | undefined;
  const aligned = async (): Promise<Passage[]> => (read ??= [...(await passagesOf(sample.clips, monitor)).values()]);
  // An item file is a benchmark, and so is taken whole.
  const listed = (path: string): ReturnType<typeof listedItems> =>
    listedItems(
      path,
      [sample.manifests.valid, sample.manifests.train],
      { seconds: 60 * (maxMinutes ?? Infinity), seed },
      monitor,
    );
  const kinds: Kind[] = [
    {
      ...{ measure: 'phones', title: 'The phone probe', needs: '--phones' },
      open: isAligned && (async () => phoneProbe(await aligned(), seed)),
    },
    {
      ...{ measure: 'abx', title: 'ABX', needs: '--phones or --abx-items' },
      open:
        (isAligned || !!abxItems) &&
        (async () => abxProbe(abxItems ? await listed(abxItems) : triphonesOf(await aligned()), seed)),
    },
    {
      ...{ measure: 'ctc', title: 'The CTC probe', needs: '--transcripts PATH' },
      open: !!transcripts && (() => openCtcProbe({ ...options, transcripts }, monitor)),
    },
  ];
  const probes: Probe[] = [];
  for (const { measure, title, needs, open } of kinds.filter(({ measure }) => measures?.includes(measure) ?? true)) {
    if (!open && measures) throw new UsageError(`--measures ${measure} needs ${needs}.`);
    try {
      if (open) probes.push(await open());
    } catch (error) {
      if (!(error instanceof TooLittleError)) throw error;
      if (measures) throw new PretrainError(`${title} cannot be measured. ${error.message}`);
      monitor.report({ type: 'note', message: `${title} is left out. ${error.message}` });
    }
  }
  return probes;
}

export async function openCtcProbe(
  options: EvaluateOptions & { transcripts: string },
  monitor: Monitor,
): Promise<Probe> {
  const { expDir, transcripts, maxMinutes = EVALUATE_DEFAULTS.maxMinutes, seed = EVALUATE_DEFAULTS.seed } = options;
  return ctcProbe(
    await transcribedPassages(transcripts, { expDir, seconds: 60 * maxMinutes, seed, tier: options.tier }, monitor),
    seed,
  );
}
