// The figures of an iteration's units: cluster use, scores by layer, and which phones each cluster holds.
import { largest, sum } from '../../support/collections.js';
import { formatCount, formatDuration, formatPercent } from '../../support/format.js';
import type { StoredEvaluation } from '../evaluation.js';
import { layerTable } from '../layer-table.js';
import { trainedOnClause } from '../trained-on.js';
import { clusterUse, type PhoneTable, type UnitScores } from '../unit-scores.js';
import { countAxis, shortPercent, strip } from './axes.js';
import { barChart, lineChart, type Point } from './charts.js';
import { type Content, figure, type Html, html } from './html.js';
import { heatMap } from './png.js';
import { layerAxis, probeFigures, tableFigure } from './scores.js';

const MAX_BARS = 250;
const BLUES = [0xf7f9fd, 0x9dc0f0, 0x2a6fdb, 0x0a1f4d];
const PICTURE = { rowHeight: 11, maxPhones: 100, maxColumns: 1024 };

export function clusterUseFigure(counts: readonly number[]): Html {
  const { clusters, used, perplexity } = clusterUse(counts);
  const total = Math.max(1, sum(counts));
  const ranked = counts.map((count, cluster) => ({ cluster, share: count / total })).sort((a, b) => b.share - a.share);
  const stride = Math.ceil(clusters / MAX_BARS);
  const bars = ranked.flatMap(({ cluster, share }, rank) => {
    const title = `Cluster ${cluster}: ${shortPercent(share)}`;
    return rank % stride === 0 ? [{ from: rank, to: Math.min(clusters, rank + stride), value: share, title }] : [];
  });
  const x = countAxis('Clusters, commonest first', clusters);
  return figure(
    'Cluster use in the training labels',
    html`<ul class="legend"><li>used <b>${formatCount(used)} of ${formatCount(clusters)}</b></li><li>perplexity <b>${perplexity.toFixed(1)}</b></li><li>commonest <b>${formatPercent(ranked[0].share)}</b></li></ul>
${barChart('Cluster use', bars, { x, unit: 'Share of the frames', label: shortPercent, baseline: 1 / clusters })}`,
    'The dashed line is even use. Perplexity is the number of evenly used clusters that would be as hard to guess.',
  );
}

export function evaluationFigures(evaluation: StoredEvaluation): Content {
  const { labels, layers, bestLayer, tables } = evaluation;
  const best = bestLayer === undefined ? undefined : layers[bestLayer];
  return [
    pnmiByLayer(evaluation),
    layers.length > 1 && perplexityByLayer(evaluation),
    probeFigures(evaluation),
    scoresFigure(evaluation),
    labels && tables.labels && phonePicture('the labels', tables.labels, labels),
    best && tables.bestLayer && phonePicture(`layer ${best.layer}`, tables.bestLayer, best),
  ];
}

export function scoresFigure(evaluation: StoredEvaluation): Html {
  const { checkpoint, labels, layers, utterances, seconds, flags, trainedOn } = evaluation;
  const about = [
    (labels || layers.length > 0) &&
      `On ${formatCount(utterances, 'utterance')}, ${formatDuration(seconds)}${trainedOnClause(trainedOn)}. `,
    checkpoint && `The layers are those of ${checkpoint.name}.`,
  ];
  return tableFigure(flags ? `Scores with ${flags}` : 'Scores', layerTable(evaluation), about);
}

function pnmiByLayer({ labels, layers, bestLayer }: StoredEvaluation): Html | undefined {
  if (bestLayer === undefined) return undefined;
  const chart = lineChart(
    'PNMI by layer',
    [
      {
        name: `best is layer ${bestLayer}:`,
        style: 'valid',
        points: layers.map(({ layer, pnmi = 0 }) => [layer, pnmi]),
        shown: layers[bestLayer].pnmi,
      },
      { name: 'the labels', style: 'baseline', points: [[0, labels?.pnmi ?? Number.NaN]] },
    ],
    { unit: 'PNMI', scale: 'from-zero', x: layerAxis(layers.length) },
  );
  const caption = `With ${formatCount(layers[0].clusters, 'cluster')}. A layer above the dashed line would give better labels than it was trained on.`;
  return figure('PNMI by layer', chart, caption);
}

function perplexityByLayer({ layers }: StoredEvaluation): Html {
  const points = layers.map(({ layer, perplexity }): Point => [layer, perplexity]);
  const chart = lineChart(
    'Perplexity by layer',
    [
      { name: 'lowest', style: 'valid', points, shown: Math.min(...points.map(([, perplexity]) => perplexity)) },
      { name: 'even use', style: 'baseline', points: [[0, layers[0].clusters]] },
    ],
    { unit: 'Perplexity', scale: 'from-zero', x: layerAxis(layers.length) },
  );
  return figure('Perplexity by layer', chart, 'Far below the dashed line, a few clusters take most of the frames.');
}

/** P(phone | cluster), with the clusters in the order of their commonest phones, so that good units make a diagonal. */
function phonePicture(source: string, all: PhoneTable, { pnmi = 0 }: UnitScores): Html {
  const rows = all.toSorted((a, b) => sum(b.counts) - sum(a.counts)).slice(0, PICTURE.maxPhones);
  const columns = rows[0].counts
    .map((_, cluster) => {
      const total = sum(all.map(({ counts }) => counts[cluster]));
      const shares = rows.map(({ counts }) => counts[cluster] / total);
      return { total, shares, peak: largest(shares), row: shares.indexOf(largest(shares)) };
    })
    .filter(({ total }) => total > 0)
    .sort((a, b) => b.total - a.total)
    .slice(0, PICTURE.maxColumns)
    .sort((a, b) => a.row - b.row || b.peak - a.peak);
  // The root lets a phone's smaller shares show.
  const image = heatMap(columns.length, rows.length, BLUES, (column, row) => columns[column].shares[row] ** 0.7);
  const rowHeight = Math.max(PICTURE.rowHeight, Math.min(16, Math.floor(300 / rows.length)));
  const height = rows.length * rowHeight;
  const names = rows.map(({ phone }, row): [string, number] => [phone, (row + 0.5) * rowHeight]);
  const title = `Phones by cluster: ${source}`;
  return figure(
    title,
    strip(title, height + 20, names, [
      html`<image width="100%" height="${height}" preserveAspectRatio="none" href="${image}"/>`,
      html`<text class="x title" x="50%" y="${height + 15}">Clusters, by their commonest phone</text>`,
    ]),
    `PNMI ${pnmi.toFixed(3)}. Each column is a cluster, and its darkness shows the share of each phone in it. Good units make one dark diagonal.`,
    'wide',
  );
}
