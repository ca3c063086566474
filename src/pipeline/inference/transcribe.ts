// Speech to text with a fine-tuned model, by greedy decoding.

import { openAudio } from '../../audio/read.js';
import { loadInstance } from '../../checkpoints/load.js';
import { type OpenOptions, openModel } from '../../checkpoints/open.js';
import type { Context } from '../../engine/context.js';
import type { Tensor } from '../../engine/layers.js';
import { exportedForward } from '../../export/onnx.js';
import { bestClasses, greedyText } from '../../model/greedy.js';
import { headOf } from '../../model/heads/index.js';
import { encodeInWindows } from '../../model/inference.js';
import type { Vocabulary } from '../../model/vocabulary.js';
import { UsageError } from '../../support/errors.js';
import { formatCount } from '../../support/format.js';
import { frameCount } from '../../support/frames.js';
import { listAudioInputs } from './audio-inputs.js';
import { eachRecording } from './each-recording.js';

export interface TranscribeOptions extends OpenOptions {
  checkpoint: string;
  /** Files, and folders to search. */
  audio: string[];
}

export interface TranscribeResult {
  /** In the order of the audio. */
  files: { audio: string; text: string }[];
  /** Files that could not be read. The others are transcribed all the same. */
  failed: { audio: string; reason: string }[];
}

type Transcript = TranscribeResult['files'][number];

/** Each transcript is also reported as soon as it is made, as an 'output' event: the path, a tab, the text. */
export async function transcribeAudio(options: TranscribeOptions, context: Context): Promise<TranscribeResult> {
  const paths = (await listAudioInputs(options.audio, context)).map(({ path }) => path);
  const print = ({ audio, text }: Transcript): void =>
    context.report({ type: 'output', message: `${/[\t\r\n]/.test(audio) ? JSON.stringify(audio) : audio}\t${text}` });
  const { files, failed } = await transcribeFiles(paths, options, context, print);
  return { files, failed };
}

export async function transcribeFiles(
  paths: readonly string[],
  options: OpenOptions & { checkpoint: string },
  context: Context,
  onTranscript?: (transcript: Transcript) => void,
): Promise<TranscribeResult & { source: string; vocabulary: Vocabulary }> {
  const { engine } = context;
  const stored = await openModel(options.checkpoint, options, context);
  const [{ source }, { vocabulary }] = [stored, headOf(stored)];
  try {
    if (!vocabulary) {
      throw new UsageError(
        `${source} has no CTC head, so it cannot write text. Give it one with hubert-pretrain finetune.`,
      );
    }
    const { model, parameters } = loadInstance(engine, stored, (weights) => exportedForward(stored, {}, weights));
    const classify = (waveform: Tensor): Int32Array =>
      bestClasses(engine.read(model(engine, waveform, undefined).logits as Tensor), vocabulary.tokens.length);
    try {
      return {
        ...(await transcribeEach(paths, { classify, vocabulary, source, onTranscript }, context)),
        source,
        vocabulary,
      };
    } finally {
      parameters.dispose();
    }
  } finally {
    stored.close();
  }
}

interface Recogniser {
  /** A waveform [1, N] → the best class of each frame. */
  classify(waveform: Tensor): Int32Array;
  vocabulary: Vocabulary;
  source: string;
  onTranscript?(transcript: Transcript): void;
}

async function transcribeEach(
  paths: readonly string[],
  recogniser: Recogniser,
  context: Context,
): Promise<TranscribeResult> {
  const files: Transcript[] = [];
  const jobs = paths.map((audio) => ({ audio }));
  const { failed, times } = await eachRecording('Transcribing', jobs, context, async ({ audio }, onWindow) => {
    const { text, samples } = await transcribeOne(audio, recogniser, onWindow, context);
    files.push({ audio, text });
    recogniser.onTranscript?.({ audio, text });
    return samples;
  });
  const message = `Transcribed ${formatCount(files.length, 'file')} with ${recogniser.source}: ${times}.`;
  context.report({ type: 'note', message });
  return { files, failed };
}

/** The windows' frames are joined before they are decoded, so a word that spans a cut is written once. */
async function transcribeOne(
  path: string,
  { classify, vocabulary }: Recogniser,
  onWindow: (share: number) => void,
  context: Context,
): Promise<{ text: string; samples: number }> {
  const audio = await openAudio(path);
  try {
    const classes = new Int32Array(frameCount(audio.samples));
    let done = 0;
    for await (const window of encodeInWindows(context.engine, audio, classify, context)) {
      classes.set(window, done);
      done += window.length;
      if (done < classes.length) onWindow(done / classes.length);
    }
    return { text: greedyText(vocabulary, classes), samples: audio.samples };
  } finally {
    await audio.close();
  }
}
