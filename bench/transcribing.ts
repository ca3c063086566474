// Beam search beside pyctcdecode, sentence scores beside KenLM and alignment beside torchaudio, on the same logits.
// REFERENCE_PYTHON must have kenlm and pyctcdecode, and a torchaudio built with forced_align.
import { createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { openAudio } from '../dist/audio/read.js';
import { firstLayers } from '../dist/checkpoints/first-layers.js';
import { openModel } from '../dist/checkpoints/open.js';
import { writeModelTensors } from '../dist/checkpoints/own.js';
import { readTranscribed } from '../dist/data/transcripts/source.js';
import { Aligner } from '../dist/decode/align.js';
import { createDecoder, type DecodeOptions, readLanguageModel, textOf } from '../dist/decode/index.js';
import { Trellis } from '../dist/decode/trellis.js';
import { openEngine } from '../dist/engine/open.js';
import { SINGLE_RANK } from '../dist/engine/ranks.js';
import { countErrors, errorRates } from '../dist/evaluate/error-rate.js';
import { tokenTexts, type Vocabulary } from '../dist/model/vocabulary.js';
import { openRecogniser } from '../dist/pipeline/inference/recogniser.js';
import { largestDifference, runPeer, workFolder } from './inference-support.js';
import { printTable, QUIET, REAL_SPEECH } from './speech.js';

const options = new Command('npm run bench -- transcribing')
  .requiredOption('--lm <file>', "an ARPA file, in upper case, whose text leaves out the speech's sentences")
  .option('--checkpoint <model>', 'a model with a CTC head', 'facebook/wav2vec2-base-960h')
  .option('--layers <n>', 'its first layers, which make a weak model of it', Number, 8)
  .option('--speech <dir>', 'transcribed utterances', join(REAL_SPEECH, 'dev-clean'))
  .option('--every <n>', 'take one utterance in so many', Number, 2)
  .option('--beam-size <n>', 'for both', Number, 100)
  .option('--logits <dir>', 'where the logits are kept for the next run')
  .parse()
  .opts<
    Record<'lm' | 'checkpoint' | 'speech', string> &
      Record<'layers' | 'every' | 'beamSize', number> & { logits?: string }
  >();
const { beamSize, logits: folder = workFolder() } = options;

interface Kept {
  vocabulary: Vocabulary;
  utterances: { logits: string; text: string }[];
}

async function computeLogits(): Promise<Kept> {
  const checkpoint = workFolder();
  const weak = firstLayers(await openModel(options.checkpoint, { normalize: true }, QUIET), options.layers);
  writeModelTensors(checkpoint, weak, weak.tensors);
  const model = await openRecogniser(
    { checkpoint },
    { ...QUIET, engine: await openEngine({ threads: 1 }), ranks: SINGLE_RANK },
  );
  const set = await readTranscribed(options.speech, 'valid', { expDir: checkpoint }, QUIET);
  const utterances: Kept['utterances'] = [];
  for (const [i, { name, text }] of set.utterances.filter((_, i) => i % options.every === 0).entries()) {
    const audio = await openAudio(join(set.root, name));
    const logits = join(folder, `${i}.f32`);
    writeFileSync(logits, await model.compute(await audio.read(0, audio.samples)));
    utterances.push({ logits, text });
    await audio.close();
  }
  return { vocabulary: model.vocabulary, utterances };
}

const index = join(folder, 'index.json');
mkdirSync(folder, { recursive: true });
if (!existsSync(index)) writeFileSync(index, JSON.stringify(await computeLogits()));
const { vocabulary, utterances }: Kept = JSON.parse(readFileSync(index, 'utf8'));
const classes = vocabulary.tokens.length;
const all = utterances.map(({ logits }) => new Float32Array(Uint8Array.from(readFileSync(logits)).buffer));
const scripts = utterances.map(({ text }) => new Aligner(vocabulary, [text]).script);
const lm = await readLanguageModel(createReadStream(options.lm), options.lm);

interface Heard {
  texts: string[];
  seconds: number;
}

function decodeAll(decoding: DecodeOptions): Heard {
  const start = process.cpuUsage();
  const texts = all.map((logits) => {
    const decoder = createDecoder(vocabulary, decoding);
    return textOf([...decoder.push(logits), ...decoder.finish()]);
  });
  const { user, system } = process.cpuUsage(start);
  return { texts, seconds: (user + system) / 1e6 };
}

// The first decoder sorts the model's words. The peer's like work is not timed either.
createDecoder(vocabulary, { lm });
// The first pass also pays for compiling the JavaScript, which is much of a short run.
const [ours, again] = [1, 2].map(() => decodeAll({ lm, beamSize }));
const peer = runPeer<Heard & { scores: number[]; paths: number[][] }>('transcribing.py', {
  ...{ lm: options.lm, beamSize, labels: tokenTexts(vocabulary), index },
  tokens: scripts.map(({ tokens }) => [...tokens]),
});

const wer = ({ texts }: Heard): string => {
  const counts = countErrors(texts.map((hypothesis, i) => ({ hypothesis, reference: utterances[i].text })));
  return `${(100 * errorRates(counts).wer).toFixed(2)}%`;
};
const beside = ({ seconds }: Heard): string[] =>
  [seconds, peer.seconds, peer.seconds / seconds].map((x) => x.toFixed(2));
const frames = all.reduce((sum, logits) => sum + logits.length / classes, 0);
console.log(`${all.length} utterances, ${frames} frames. Greedy WER ${wer(decodeAll({}))}.`);
printTable([
  ['With the default weights, which are the same', 'Ours', 'pyctcdecode', 'Ratio'],
  ['WER', wer(ours), wer(peer), ''],
  ['CPU seconds', ...beside(ours)],
  ['CPU seconds, in our second pass', ...beside(again)],
]);

const scores = lm.sentenceScores(utterances.map(({ text }) => text.split(' ')));
console.log(
  `Sentence scores differ from KenLM's by at most ${largestDifference(scores, peer.scores).toExponential(1)}.`,
);

let agreeing = 0;
for (const [i, script] of scripts.entries()) {
  const trellis = new Trellis(script, classes);
  trellis.push(all[i]);
  const spans = trellis.finish();
  const path = new Int32Array(peer.paths[i].length);
  for (const [token, id] of script.tokens.entries()) path.fill(id, spans?.starts[token], spans?.ends[token]);
  agreeing += path.filter((id, frame) => id === peer.paths[i][frame]).length;
}
console.log(`Alignment agrees with forced_align on ${((100 * agreeing) / frames).toFixed(3)}% of frames.`);
