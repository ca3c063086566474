// Tables of scores, the probes' charts, and the error rates on test sets.

import { basename } from 'node:path';
import { groupBy } from '../../support/collections.js';
import { formatCount } from '../../support/format.js';
import { type ComparedScore, compare, comparisonTable, recognitionEntries } from '../comparison.js';
import type { StoredRecognition } from '../error-statistics.js';
import type { Evaluation } from '../evaluation.js';
import { measuredProbes } from '../layer-table.js';
import { PROBE_SCORES } from '../probes/probe.js';
import { ranksByLoss } from '../probes/run.js';
import { cellsOf, type Table } from '../table.js';
import { type Axis, countAxis, shortPercent } from './axes.js';
import { lineChart, type Series } from './charts.js';
import { type Content, figure, type Html, html, table, withCode } from './html.js';

export function tableFigure<Row>(title: string, scores: Table<Row>, about?: Content): Html {
  const [head, ...rows] = cellsOf(scores);
  const notes = scores.notes.map((note) => html`<p>${withCode(note)}</p>`);
  return figure(title, table(head, rows, scores.named), [about, notes], scores.rows.length > 1 ? 'wide' : 'double');
}

export function layerAxis(count: number): Axis {
  return countAxis('Layer', Math.max(1, count - 1), 10);
}

export function probeFigures({ probes }: Evaluation): Content {
  return measuredProbes(probes).map(([name, { layers, mfcc, bestLayer }]) => {
    if (layers.length < 2) return undefined;
    const { title, higherIsBetter } = PROBE_SCORES[name];
    const series: Series[] = [
      {
        ...{ name: `best is layer ${bestLayer}:`, style: 'valid', shown: layers[bestLayer].value },
        points: layers.map(({ layer, value }) => [layer, value]),
      },
      { name: 'MFCC', style: 'baseline', points: [[0, mfcc.value]] },
    ];
    const chart = lineChart(title, series, { scale: 'from-zero', label: shortPercent, x: layerAxis(layers.length) });
    const ranking = ranksByLoss(layers) ? ' While no layer spells well, the best is that with the lowest loss.' : '';
    return figure(`${title} by layer`, chart, `${higherIsBetter ? 'Higher' : 'Lower'} is better.${ranking}`);
  });
}

/** A table for each set, of all the systems that were scored on it. */
export function recognitionSection(all: readonly StoredRecognition[]): Content {
  const figures = Array.from(
    groupBy(all, ({ set }) => set),
    ([path, scored]) => {
      const rows = compare(scored.flatMap((scores) => recognitionEntries(scores.system, scores)));
      const size = `${formatCount(scored[0].utterances, 'utterance')}, ${formatCount(scored[0].words, 'word')}`;
      return setFigure(path, rows, size);
    },
  );
  return (
    figures.length > 0 &&
    html`<section id="recognition"><h2>Error rates</h2><p class="about">From ${withCode('`evaluate --transcripts`')}</p><div class="figures">${figures}</div></section>\n`
  );
}

/** Of all the systems that were scored on one set. */
export function setFigure(path: string | undefined, rows: ComparedScore[], size: string): Html {
  return tableFigure(setTitle(path), comparisonTable(rows), html`${size}${path && html`, in <code>${path}</code>`}.`);
}

export const setTitle = (path: string | undefined): string => (path ? basename(path) : 'Validation set');
