// The report: one page with no script and no outside file, the verdict first and the newest run first.

import type { MetricsRecord } from '../../formats/metrics-log.js';
import { describeMfcc } from '../../labels/origin.js';
import type { LabelRecord } from '../../labels/record.js';
import { formatCount, formatPercent, shellWord } from '../../support/format.js';
import type { RunName } from '../../support/layout.js';
import { packageVersion } from '../../support/package.js';
import { gain, metric } from '../alarms.js';
import type { StoredClassification } from '../classification.js';
import type { StoredRecognition } from '../error-statistics.js';
import type { StoredEvaluation } from '../evaluation.js';
import { bestMark } from '../layer-table.js';
import type { Schedule, Verdict } from '../verdict.js';
import { classificationSection } from './confusion.js';
import { type Corpus, corpusSection, describeCorpus } from './corpus.js';
import { curveFigures } from './curves.js';
import { type Content, type Html, html, table, withCode } from './html.js';
import type { Conditions } from './overlay.js';
import { recognitionSection } from './scores.js';
import { STYLE } from './style.js';
import { clusterUseFigure, evaluationFigures, scoresFigure } from './units.js';
import { type Utterance, utteranceFigure } from './utterance.js';

export interface RunView {
  name: RunName;
  /** By flag name. Empty before training starts. */
  settings: Record<string, unknown>;
  schedule: Schedule;
  records: readonly MetricsRecord[];
  /** Absent before training starts. */
  verdict?: Verdict;
  labels?: LabelRecord;
  /** Of the run's own model, its own figures first. That one is drawn, and the others are tables. */
  evaluations: StoredEvaluation[];
  /** Of other models on this audio. */
  otherModels: StoredEvaluation[];
  utterance?: Utterance;
  conditions: Conditions;
}

export interface ReportView {
  title: string;
  expDir: string;
  corpus?: Corpus;
  finetuningCorpus?: Corpus;
  recognition: StoredRecognition[];
  classification?: StoredClassification[];
  /** In the order in which they ran. */
  runs: RunView[];
  /** Files that could not be read. The page shows the rest. */
  problems: string[];
}

const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

export function reportPage(view: ReportView): string {
  const { title, expDir, corpus, finetuningCorpus, runs, recognition, classification = [], problems } = view;
  const judged = runs.filter(({ verdict }) => verdict);
  const latest = judged.at(-1);
  const linked = judged.map((run): [Html, RunView] => [html`<a href="#run-${run.name}">${titleOf(run)}</a>`, run]);
  return pageOf(
    title,
    [corpus && describeCorpus(corpus), latest && `${titleOf(latest)} ${progressOf(latest)}`],
    html`${verdictBox(latest?.verdict ?? { status: 'too-early', lines: ['Training has not started.'], alarms: [] }, latest?.evaluations[0])}
${problemCards(problems)}
${judged.length > 1 && html`<div class="card">${overview(linked)}</div>`}
${recognitionSection(recognition)}${classificationSection(classification)}
${runs.toReversed().map((run) => runSection(run, expDir, run !== latest))}
${finetuningCorpus && corpusSection(finetuningCorpus, 'Fine-tuning corpus')}
${corpus && corpusSection(corpus, 'Corpus')}`,
    `${title}: is it learning?`,
  );
}

export function pageOf(heading: string, about: (string | undefined)[], main: Html, title = heading): string {
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>${title}</title>
<style>${STYLE}</style></head><body>
<header><h1>${heading}</h1><p class="about">${about.filter(Boolean).join(' · ')}</p></header>
<main>${main}</main>
<footer>Written by hubert-pretrain ${packageVersion()}. Training rewrites an experiment's own report.html as it goes.</footer>
</body></html>
`.markup;
}

export function problemCards(problems: readonly string[]): Content {
  return problems.map((problem) => html`<p class="card problem"><b>Left off this page:</b> ${withCode(problem)}</p>`);
}

function verdictBox({ status, lines: [answer, ...figures], alarms }: Verdict, evaluation?: StoredEvaluation): Html {
  const warnings = alarms.map(
    ({ message, advice }) =>
      html`<div class="alarm"><p><b>${message}</b></p><p class="advice">${withCode(advice)}</p></div>`,
  );
  return html`<div class="verdict ${status}"><p class="status">${answer}</p>${figures.map((line) => html`<p>${line}</p>`)}${evaluation && bestLayerLines(evaluation)}${warnings}</div>`;
}

function bestLayerLines(evaluation: StoredEvaluation): Content {
  const { checkpoint, labels, layers, bestLayer } = evaluation;
  const { layer, by } = bestMark(evaluation);
  if (layer === undefined) return undefined;
  const answer = html`At update ${formatCount(checkpoint?.step ?? 0)}, the best layer is <b>layer ${layer}</b>`;
  if (bestLayer === undefined) return html`<p>${answer}, going by ${by}.</p>`;
  const ofLabels = labels?.pnmi !== undefined && ` The labels that it trained on have ${labels.pnmi.toFixed(3)}.`;
  return html`<p>${answer}, with a PNMI of ${layers[bestLayer].pnmi?.toFixed(3)}.${ofLabels}</p>
<p class="note">PNMI (phone-normalised mutual information) is how much a frame's cluster says about its phone, from 0 for nothing to 1 for everything.</p>`;
}

/** Each column is left out when no run has its figure. */
export function overview(named: [name: Content, run: RunView][]): Html {
  const runs = named.map(([, run]) => run);
  const fixed = (digits: number) => (value: number) => value.toFixed(digits);
  const last = (run: RunView): MetricsRecord | undefined => run.records.findLast(({ split }) => split === 'valid');
  const columns: [string, (run: RunView) => number | undefined, (value: number) => string][] = [
    ['Updates', ({ records }) => records.at(-1)?.step, formatCount],
    ['Masked loss', (run) => metric(last(run), 'masked_loss'), fixed(2)],
    ['Below the entropy by', (run) => gain(last(run)), fixed(2)],
    ['Masked accuracy', (run) => metric(last(run), 'masked_accuracy'), formatPercent],
    ['PNMI of the labels', ({ evaluations: [evaluation] }) => evaluation?.labels?.pnmi, fixed(3)],
    [
      'PNMI of the best layer',
      ({ evaluations: [evaluation] }) => evaluation?.layers[evaluation.bestLayer ?? 0]?.pnmi,
      fixed(3),
    ],
    ['CER', (run) => metric(last(run), 'cer'), formatPercent],
    ['Accuracy', (run) => metric(last(run), 'accuracy'), formatPercent],
    ['Macro F1', (run) => metric(last(run), 'macro_f1'), formatPercent],
    ['WER', (run) => metric(last(run), 'wer'), formatPercent],
  ];
  const shown = columns.filter(([, value]) => runs.some((run) => Number.isFinite(value(run))));
  const rows = named.map(([name, run]) => [
    name,
    html`<span class="status ${run.verdict?.status}">${run.verdict?.status.replace('-', ' ')}</span>`,
    ...shown.map(([, value, format]) => (Number.isFinite(value(run)) ? format(value(run) as number) : '–')),
  ]);
  return table(['Run', 'Verdict', ...shown.map(([name]) => name)], rows, 2);
}

function runSection(run: RunView, expDir: string, withVerdict: boolean): Html {
  const { settings, records, schedule, verdict, labels, utterance, otherModels } = run;
  const [evaluation, ...others] = run.evaluations;
  const curves = curveFigures(records, schedule.warmupUpdates);
  const units = [
    labels && clusterUseFigure(labels.splits.train.counts),
    evaluation && evaluationFigures(evaluation),
    utterance && utteranceFigure(utterance),
    ...[...others, ...otherModels].map(scoresFigure),
  ];
  const hint =
    labels &&
    !evaluation?.tables.labels &&
    !evaluation?.probes?.ctcCer &&
    html`To rank the layers, run <code>hubert-pretrain evaluate --exp-dir ${shellWord(expDir)} --iteration ${run.name}</code> with <code>--phones ALIGNMENTS</code> or <code>--measures ctc --transcripts PATH</code>.`;
  return html`<section id="run-${run.name}"><h2>${titleOf(run)}</h2><p class="about">${describeRun(run)}</p>
${withVerdict && verdict && verdictBox(verdict, evaluation)}
${curves.length > 0 && html`<h3>By update${schedule.warmupUpdates > 0 && ', with warm-up shaded'}</h3><div class="figures">${curves}</div>`}
${units.some(Boolean) && html`<h3>Units and layers</h3><div class="figures">${units}</div>`}
${hint && html`<p class="card">${hint}</p>`}${settingsTable(settings)}</section>\n`;
}

export function titleOf({ name }: RunView): string {
  return name === 'finetune' ? 'Fine-tuning' : `Iteration ${name}`;
}

function progressOf({ records, schedule: { maxUpdates } }: RunView): string {
  const step = records.at(-1)?.step ?? 0;
  if (step >= maxUpdates) return `finished, after ${formatCount(step, 'update')}`;
  return `at update ${formatCount(step)}${Number.isFinite(maxUpdates) ? ` of ${formatCount(maxUpdates)}` : ''}`;
}

function describeRun(run: RunView): string {
  const { settings, labels, records, verdict } = run;
  const latest = records.findLast(({ split }) => split === 'train');
  const skipped = metric(latest, 'skipped_updates');
  const time = metric(records.at(-1), 'time');
  return [
    settings.width && settings.layers
      ? `${settings.layers} layers of ${settings.width}`
      : settings['model-name'] && `${settings['model-name']} model`,
    labels && describeLabels(labels),
    verdict ? progressOf(run) : 'not started',
    metric(latest, 'epoch') >= 0 && `in pass ${formatCount(metric(latest, 'epoch') + 1)} over the corpus`,
    skipped > 0 && `${formatCount(skipped, 'update')} skipped`,
    time > 0 && time < 1e11 && `last logged ${new Date(1000 * time).toISOString().slice(0, 16).replace('T', ' ')} UTC`,
  ]
    .filter(Boolean)
    .join(' · ');
}

function describeLabels({ classes, origin }: LabelRecord): string {
  if (origin.featureType === 'imported') return `${formatCount(classes)} imported classes`;
  if (origin.featureType === 'hubert') return `${formatCount(classes, 'cluster')} of layer ${origin.layer}`;
  return `${formatCount(classes, 'cluster')} of ${describeMfcc(origin)}`;
}

export function settingText(value: unknown): string {
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '–');
}

function settingsTable(settings: Record<string, unknown>): Content {
  const rows = Object.entries(settings).map(([name, value]) => [html`<code>--${name}</code>`, settingText(value)]);
  return rows.length > 0 && html`<details><summary>Settings</summary>${table(['Flag', 'Value'], rows, 2)}</details>`;
}
