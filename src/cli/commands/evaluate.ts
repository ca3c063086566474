import { existsSync } from 'node:fs';
import { Command, Option } from 'commander';
import { SELECTIONS } from '../../checkpoints/find.js';
import type { EngineOptions } from '../../engine/choose.js';
import { readAlignments } from '../../evaluate/alignments.js';
import { formatEvaluation, formatScores } from '../../evaluate/evaluation.js';
import { scoreUnitsFile } from '../../evaluate/units-file.js';
import { MAX_CLASSES } from '../../labels/record.js';
import { evaluateRecognition, evaluateUnits } from '../../library/inference.js';
import { EVALUATE_DEFAULTS, type EvaluateOptions } from '../../pipeline/evaluate.js';
import { UsageError } from '../../support/errors.js';
import { formatCount } from '../../support/format.js';
import { iterationsIn, layout } from '../../support/layout.js';
import { addEngineOptions, examples, integer } from '../options.js';
import { printable, withTerminal } from '../terminal.js';

type Flags = EvaluateOptions &
  EngineOptions & {
    labelsOnly?: boolean;
    units?: string;
    transcripts?: string | true;
    output?: string;
  };

const LAYER_FLAGS = ['checkpoint', 'select', 'normalize', 'numClasses'];
const UNIT_FLAGS = ['iteration', 'phones', 'numClasses', 'labelsOnly', 'maxMinutes', 'seed', 'units'] as const;

export function command(): Command {
  const evaluate = new Command('evaluate')
    .description(
      "score labels and each layer of a model (cluster use, and PNMI given alignments), or a fine-tuned model's WER and CER",
    )
    .option('--exp-dir <dir>', 'the experiment folder', 'exp')
    .option('--iteration <n>', 'which iteration (default: the last that has labels)', integer(1))
    .option('--phones <path>', 'phone alignments: a JSON Lines file, or a folder of Praat TextGrids')
    .option('--checkpoint <model>', "score this model's layers on the experiment's audio, in place of its own")
    .addOption(new Option('--select <which>', 'which of the checkpoints (default: latest)').choices(SELECTIONS))
    .option('--normalize', 'normalise each waveform, whatever the checkpoint says')
    .option('--no-normalize', 'do not normalise waveforms, whatever the checkpoint says')
    .option(
      '--num-classes <n>',
      'clusters for each layer (default: as many as the labels have)',
      integer(2, MAX_CLASSES),
    )
    .addOption(new Option('--labels-only', 'leave out the layers, which take longer').conflicts(LAYER_FLAGS))
    .option('--max-minutes <n>', `the most audio to score (default: ${EVALUATE_DEFAULTS.maxMinutes})`, integer(1))
    .option('--seed <n>', `for the choice of audio and for k-means (default: ${EVALUATE_DEFAULTS.seed})`, integer())
    .addOption(
      new Option('--units <file>', 'score these 50 Hz units, in JSON Lines, in place of an experiment').conflicts([
        ...LAYER_FLAGS,
        'expDir',
        'iteration',
        'labelsOnly',
        'maxMinutes',
      ]),
    )
    .option('--json', 'print the scores as JSON')
    .optionsGroup('Speech recognition:')
    .addOption(
      new Option(
        '--transcripts [path]',
        "give WER and CER on this folder or table (default: fine-tuning's validation set)",
      ).conflicts([...UNIT_FLAGS]),
    )
    .option('--output <file>', "write a table of each utterance's text, what the model heard, and its errors");
  return addEngineOptions(evaluate)
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain evaluate --exp-dir exp',
        'hubert-pretrain evaluate --exp-dir exp --iteration 1 --phones alignments/ --json',
        'hubert-pretrain evaluate --units units.jsonl --phones phones.jsonl',
        'hubert-pretrain evaluate --exp-dir exp --select best --transcripts data/LibriSpeech/test-clean',
      ),
    )
    .action(async ({ json, ...flags }: Flags & { json?: boolean }) => {
      const { scores, text } = await scoresFor(flags);
      console.log(json ? JSON.stringify(scores, null, 2) : printable(text));
    });
}

async function scoresFor(flags: Flags): Promise<{ scores: object; text: string }> {
  const { expDir, transcripts, output, units } = flags;
  const onlyFinetuned = iterationsIn(expDir).length === 0 && existsSync(layout.run(expDir, 'finetune'));
  if (transcripts !== undefined || (onlyFinetuned && UNIT_FLAGS.every((name) => flags[name] === undefined))) {
    return ofRecognition(flags);
  }
  if (output !== undefined) throw new UsageError('--output is for error rates. Add --transcripts, or leave it out.');
  return units === undefined ? ofExperiment(flags) : ofUnits(units, flags);
}

async function ofRecognition(flags: Flags): Promise<{ scores: object; text: string }> {
  const options = { ...flags, transcripts: flags.transcripts === true ? undefined : flags.transcripts };
  const scores = await withTerminal((control) => evaluateRecognition(options, control));
  const row = (name: string, rate: number, errors: number, total: string): string =>
    `${name} ${(100 * rate).toFixed(2).padStart(6)}%  ${formatCount(errors, 'error')} in ${total}`;
  const rest = scores.leftOut > 0 ? `, without ${formatCount(scores.leftOut)} left out` : '';
  const lines = [
    `On ${formatCount(scores.utterances, 'utterance')}${rest}:`,
    row('WER', scores.wer, scores.wordErrors, formatCount(scores.words, 'word')),
    row('CER', scores.cer, scores.characterErrors, formatCount(scores.characters, 'character')),
  ];
  return { scores, text: lines.join('\n') };
}

async function ofExperiment(flags: Flags): Promise<{ scores: object; text: string }> {
  const scores = await withTerminal((control) => evaluateUnits(flags, control));
  return { scores, text: formatEvaluation(scores) };
}

async function ofUnits(units: string, { phones }: Flags): Promise<{ scores: object; text: string }> {
  if (phones === undefined) throw new UsageError('--units are scored against alignments. Give them with --phones.');
  const scores = await scoreUnitsFile(units, readAlignments(phones));
  const rest = scores.unaligned > 0 ? `, without ${formatCount(scores.unaligned)} that have no alignment` : '';
  const table = formatScores({ labels: scores, layers: [] });
  return { scores, text: `On ${formatCount(scores.utterances, 'utterance')}${rest}:\n${table}` };
}
