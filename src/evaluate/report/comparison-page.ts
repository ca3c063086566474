// Several experiments on one page: their curves over each other, and their scores side by side.
import type { RunName } from '../../support/layout.js';
import { compare, comparisonTable, layerEntries } from '../comparison.js';
import type { Evaluation } from '../evaluation.js';
import { PROBE_SCORES, SCORE_NAMES } from '../probes/probe.js';
import { largest } from '../unit-scores.js';
import { shortNumber, shortPercent } from './axes.js';
import { lineChart, type Point, type Series } from './charts.js';
import { overlaidCurves } from './curves.js';
import { type Content, figure, html, table } from './html.js';
import { overview, pageOf, problemCards, type ReportView, type RunView, settingText, titleOf } from './page.js';
import { layerAxis, recognitionSection, tableFigure } from './scores.js';

/** A run, with its experiment's name and colour. */
interface Entrant {
  name: string;
  tint: number;
  run: RunView;
}

export function comparisonPage(experiments: readonly ReportView[]): string {
  const entrants = experiments.flatMap(({ title, runs }, tint) =>
    runs.map((run): Entrant => ({ name: title, tint, run })),
  );
  const judged = entrants.filter(({ run }) => run.verdict);
  const order = (name: RunName): number => (name === 'finetune' ? Number.MAX_SAFE_INTEGER : name);
  const stages = [...new Set(entrants.map(({ run }) => run.name))].sort((a, b) => order(b) - order(a));
  const recognition = experiments.flatMap(({ title, recognition }) =>
    recognition.map((scores) => ({ ...scores, system: `${title}: ${scores.system}` })),
  );
  return pageOf(
    'Experiments compared',
    experiments.map(({ title }) => title),
    html`${problemCards(experiments.flatMap(({ problems }) => problems))}
${judged.length > 0 && html`<div class="card">${overview(judged.map(({ name, run }) => [`${name}: ${titleOf(run)}`, run]))}</div>`}
${recognitionSection(recognition)}
${stages.map((stage) => stageSection(entrants.filter(({ run }) => run.name === stage)))}`,
  );
}

function stageSection(entrants: readonly Entrant[]): Content {
  const curves = overlaidCurves(entrants.map(({ name, tint, run }) => ({ name, tint, records: run.records })));
  const rows = compare(
    entrants.flatMap(({ name, run }) => (run.evaluations[0] ? layerEntries(name, run.evaluations[0]) : [])),
  );
  const layers = [
    byLayer(
      entrants,
      'PNMI',
      ({ layers }) => layers.map(({ layer, pnmi = Number.NaN }) => [layer, pnmi]),
      true,
      shortNumber,
    ),
    SCORE_NAMES.map((score) => {
      const { title, higherIsBetter } = PROBE_SCORES[score];
      const pointsOf = ({ probes }: Evaluation): Point[] =>
        probes?.[score]?.layers.map(({ layer, value }) => [layer, value]) ?? [];
      return byLayer(entrants, title, pointsOf, higherIsBetter, shortPercent);
    }),
    rows.length > 0 &&
      tableFigure(
        'Best layers',
        comparisonTable(rows),
        'They compare only where the audio and the number of clusters are the same.',
      ),
  ];
  return html`<section><h2>${titleOf(entrants[0].run)}</h2>
${curves.length > 0 && html`<h3>By update</h3><div class="figures">${curves}</div>`}
${rows.length > 0 && html`<h3>Layers</h3><div class="figures">${layers}</div>`}${differingSettings(entrants)}</section>\n`;
}

function byLayer(
  entrants: readonly Entrant[],
  title: string,
  pointsOf: (evaluation: Evaluation) => Point[],
  higherIsBetter: boolean,
  label: (value: number) => string,
): Content {
  const series = entrants.map(({ name, tint, run }): Series => {
    const points = run.evaluations[0] ? pointsOf(run.evaluations[0]).filter(([layer]) => layer >= 0) : [];
    const shown = Math[higherIsBetter ? 'max' : 'min'](...points.map(([, value]) => value));
    return { name, tint, style: 'valid', points, shown };
  });
  const x = layerAxis(1 + largest([1, ...series.flatMap(({ points }) => points.map(([layer]) => layer))]));
  const chart = lineChart(title, series, { scale: 'from-zero', label, x });
  return (
    chart &&
    figure(
      `${title} by layer`,
      chart,
      `${higherIsBetter ? 'Higher' : 'Lower'} is better. The legend gives each one's best.`,
    )
  );
}

function differingSettings(entrants: readonly Entrant[]): Content {
  const started = entrants.filter(({ run }) => Object.keys(run.settings).length > 0);
  const rows = [...new Set(started.flatMap(({ run }) => Object.keys(run.settings)))]
    .map((flag) => ({ flag, values: started.map(({ run }) => settingText(run.settings[flag])) }))
    .filter(({ values }) => new Set(values).size > 1)
    .map(({ flag, values }) => [html`<code>--${flag}</code>`, ...values]);
  const head = ['Flag', ...started.map(({ name }) => name)];
  return (
    rows.length > 0 && html`<h3>Settings that differ</h3><div class="card">${table(head, rows, head.length)}</div>`
  );
}
