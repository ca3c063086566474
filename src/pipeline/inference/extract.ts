// The extract stage: a layer's features as NAME.npy, or units as NAME.km, for each audio file.
import { mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { openAudio } from '../../audio/read.js';
import { type OpenOptions, openModel } from '../../checkpoints/open.js';
import type { StoredModel } from '../../checkpoints/stored-model.js';
import type { Context } from '../../engine/context.js';
import { npyHeader } from '../../formats/npy.js';
import { bytesOf } from '../../formats/tensor-file.js';
import { encodeInWindows } from '../../model/inference.js';
import { UsageError } from '../../support/errors.js';
import { AtomicFile, explained } from '../../support/files.js';
import { formatCount } from '../../support/format.js';
import { frameCount } from '../../support/frames.js';
import { type AudioInput, listAudioInputs } from './audio-inputs.js';
import { eachRecording } from './each-recording.js';
import { ExtractJournal, removeUnfinished } from './extract-journal.js';
import {
  chooseTarget,
  describeTarget,
  type Extractor,
  loadExtractor,
  type Target,
  type TargetOptions,
} from './extract-target.js';

export interface ExtractOptions extends OpenOptions, TargetOptions {
  checkpoint: string;
  /** Files, and folders to search. */
  audio: string[];
  /** The folder to write to. */
  output: string;
}

export interface ExtractResult {
  /** In the order of the audio, with those that a stopped call had already written. */
  files: { audio: string; output: string }[];
  /** Files that could not be read. The others are written all the same. */
  failed: { audio: string; reason: string }[];
}

type Job = ExtractResult['files'][number];

export async function extractFeatures(options: ExtractOptions, context: Context): Promise<ExtractResult> {
  const ending = options.units || options.codebook !== undefined ? '.km' : '.npy';
  const jobs = jobsOf(await listAudioInputs(options.audio, context), options.output, ending);
  const model = await openModel(options.checkpoint, options, context);
  let extractor: Extractor | undefined;
  try {
    const target = chooseTarget(model, options);
    explained(options.output, () => mkdirSync(options.output, { recursive: true }));
    context.report({ type: 'note', message: `Extracting ${describeTarget(target)} from ${model.source}` });
    removeUnfinished(jobs.map((job) => job.output));
    const journal = new ExtractJournal(options.output, { ...identityOf(model, target), audio: options.audio });
    extractor = loadExtractor(context.engine, model, target);
    const width = target.kind === 'features' ? model.encoder.width : undefined;
    return await extractEach(jobs, { extractor, width, journal, folder: options.output }, context);
  } finally {
    extractor?.dispose();
    model.close();
  }
}

/** A file that is named twice is done once. Two files with one name are refused. */
function jobsOf(inputs: readonly AudioInput[], folder: string, ending: string): Job[] {
  if (!folder) throw new UsageError('--output is empty. Name the folder to write to.');
  const jobs = new Map<string, Job>();
  for (const { path: audio, name } of inputs) {
    // Bytes of a name that are not UTF-8 become U+FFFD, here rather than unseen in the file system.
    const output = join(folder, Buffer.from(name).toString() + ending);
    const other = jobs.get(output)?.audio;
    if (other !== undefined && resolve(other) !== resolve(audio)) {
      throw new UsageError(
        `${other} and ${audio} would both be written to ${output}. Rename one, or name a folder that holds ` +
          'both: its subfolders are kept.',
      );
    }
    jobs.set(output, { audio, output });
  }
  return [...jobs.values()];
}

function identityOf({ fingerprint, encoder }: StoredModel, target: Target): object {
  const units = target.kind === 'codebook' ? target.codebook.fingerprint : target.kind;
  return { fingerprint, encoder, layer: target.layer, units };
}

interface Work {
  extractor: Extractor;
  /** Of the features. Absent for units. */
  width: number | undefined;
  journal: ExtractJournal;
  folder: string;
}

async function extractEach(jobs: readonly Job[], work: Work, context: Context): Promise<ExtractResult> {
  const files: Job[] = [];
  let earlier = 0;
  const { failed, times } = await eachRecording('Extracting', jobs, context, async (job, onWindow) => {
    let samples = 0;
    if (work.journal.has(job.audio, job.output)) earlier++;
    else {
      samples = await extractFile(job, work, onWindow, context);
      work.journal.add(job.audio, job.output);
    }
    files.push(job);
    return samples;
  });
  // While files are left to mend, the same command need do no more than those.
  if (failed.length === 0) work.journal.remove();

  const kept = earlier > 0 ? ` ${formatCount(earlier)} had been written before.` : '';
  const count = formatCount(files.length - earlier, 'file');
  context.report({ type: 'note', message: `Wrote ${count} to ${work.folder}: ${times}.${kept}` });
  return { files, failed };
}

/** Gives the recording's length in samples. `onWindow` hears how much of it is done, while more is to come. */
async function extractFile(
  job: Job,
  { extractor, width }: Work,
  onWindow: (share: number) => void,
  context: Context,
): Promise<number> {
  const audio = await openAudio(job.audio);
  let file: AtomicFile | undefined;
  try {
    const frames = frameCount(audio.samples);
    if (frames === 0) {
      context.report({
        type: 'warning',
        message: `${job.audio} is shorter than one frame (25 ms): its output is empty.`,
      });
    }
    file = new AtomicFile(job.output);
    if (width) file.write(npyHeader(frames, width));
    let done = 0;
    for await (const values of encodeInWindows(context.engine, audio, extractor.compute, context)) {
      file.write(width ? bytesOf(values) : `${done > 0 ? ' ' : ''}${values.join(' ')}`);
      done += values.length / (width ?? 1);
      if (done < frames) onWindow(done / frames);
    }
    if (!width) file.write('\n');
    file.commit();
    return audio.samples;
  } finally {
    file?.discard();
    await audio.close();
  }
}
