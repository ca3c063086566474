// Several experiments on one page: their curves over each other, and their scores side by side.
import { largest } from '../../support/collections.js';
import type { RunName } from '../../support/layout.js';
import { compare, comparisonTable, layerEntries } from '../comparison.js';
import type { Evaluation } from '../evaluation.js';
import { PROBE_SCORES, SCORE_NAMES } from '../probes/probe.js';
import { shortNumber, shortPercent } from './axes.js';
import type { Point } from './charts.js';
import { curveOverlays } from './curves.js';
import { type Content, html, table } from './html.js';
import { type Conditions, type Line, type Overlay, overlaySection } from './overlay.js';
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
${judged.length > 0 && html`<div class="card">${overview(judged.map(({ name, run }) => [`${name}: ${titleOf(run)}`, run]))}<p class="note">Losses and accuracies compare only between runs with the same labels, masks and validation audio.</p></div>`}
${recognitionSection(recognition)}
${stages.map((stage) => stageSection(entrants.filter(({ run }) => run.name === stage)))}`,
  );
}

function stageSection(entrants: readonly Entrant[]): Content {
  const curves = curveOverlays(entrants.map(({ name, tint, run }) => ({ ...run, name, tint })));
  const rows = compare(
    entrants.flatMap(({ name, run }) => (run.evaluations[0] ? layerEntries(name, run.evaluations[0]) : [])),
  );
  const layers = [
    byLayer(entrants, { title: 'PNMI', higherIsBetter: true }, shortNumber, ({ layers, utterances, seconds }) => ({
      points: layers.map(({ layer, pnmi = Number.NaN }) => [layer, pnmi]),
      conditions: { 'scored audio': [utterances, seconds], 'number of clusters': layers[0]?.clusters },
    })),
    ...SCORE_NAMES.map((score) =>
      byLayer(entrants, PROBE_SCORES[score], shortPercent, ({ probes }) => ({
        points: probes?.[score]?.layers.map(({ layer, value }) => [layer, value]) ?? [],
        conditions: { 'scored audio': probes?.[score]?.about },
      })),
    ),
  ];
  const caption = 'They compare only where the audio and the number of clusters are the same.';
  const best = rows.length > 0 && tableFigure('Best layers', comparisonTable(rows), caption);
  const parts = [
    overlaySection('By update', curves),
    overlaySection('Layers', layers, best),
    differingSettings(entrants),
  ];
  return parts.some(Boolean) && html`<section><h2>${titleOf(entrants[0].run)}</h2>${parts}</section>\n`;
}

function byLayer(
  entrants: readonly Entrant[],
  { title, higherIsBetter }: { title: string; higherIsBetter: boolean },
  label: (value: number) => string,
  scoresOf: (evaluation: Evaluation) => { points: Point[]; conditions: Conditions },
): Overlay {
  const lines = entrants.flatMap(({ name, tint, run }): Line[] => {
    if (!run.evaluations[0]) return [];
    const { points, conditions } = scoresOf(run.evaluations[0]);
    const shown = Math[higherIsBetter ? 'max' : 'min'](...points.map(([, value]) => value));
    return [{ name, tint, style: 'valid', points: points.filter(([layer]) => layer >= 0), shown, conditions }];
  });
  const x = layerAxis(1 + largest([1, ...lines.flatMap(({ points }) => points.map(([layer]) => layer))]));
  return {
    title: `${title} by layer`,
    caption: `${higherIsBetter ? 'Higher' : 'Lower'} is better. The legend gives each one's best.`,
    lines,
    needs: ['scored audio', 'number of clusters'],
    options: { unit: title, scale: 'from-zero', label, x },
  };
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
