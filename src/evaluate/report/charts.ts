// Line and bar charts as inline SVG, so that the page needs no script.
import { largest } from '../../support/collections.js';
import { AREA, type Axis, countAxis, Frame, logAxis, roundAxis, shortNumber } from './axes.js';
import { type Html, html } from './html.js';

export type Point = readonly [x: number, y: number];

export interface Series {
  name: string;
  style: 'train' | 'valid' | 'baseline';
  /** Where experiments are laid over each other: which of them, for its colour and dashes. */
  tint?: number;
  /** In order of x. A y that is not finite is a gap in the line. */
  points: readonly Point[];
  /** The figure beside the name in the legend, when it is not the last point's. */
  shown?: number;
}

export interface LineOptions {
  /** The title of the y axis, if that is not the chart's name. */
  unit?: string;
  /** 'auto' turns logarithmic when the values span more than a factor of 30. */
  scale?: 'auto' | 'from-zero';
  label?: (value: number) => string;
  /** The axis reaches at least this high, so that values near 0 look it. */
  upTo?: number;
  /** Shades x from 0 to here. */
  shadedUpTo?: number;
  /** By default, updates up to the last point. */
  x?: Axis;
}

/** About one for each pixel. Longer series are averaged, with a band from the lowest to the highest value. */
const MAX_POINTS = 240;
const MAX_DOTS = 50;

/** `undefined` when there is nothing to draw but baselines. */
export function lineChart(name: string, all: Series[], options: LineOptions = {}): Html | undefined {
  const series = all.filter(({ points }) => points.some(([, y]) => Number.isFinite(y)));
  if (series.every(({ style }) => style === 'baseline')) return undefined;
  const { unit = name, scale = 'auto', label = shortNumber, shadedUpTo = 0 } = options;
  const lines = series.map(({ points }) => thinned(points));
  const buckets = lines.flat().filter(({ y }) => Number.isFinite(y));
  const [low, high] = [-largest(buckets.map((bucket) => -bucket.low)), largest(buckets.map((bucket) => bucket.high))];
  const xAxis = options.x ?? updateAxis(Math.max(...series.map(({ points }) => points[points.length - 1][0])));
  const yAxis =
    scale === 'auto' && low > 0 && high > 30 * low
      ? logAxis(unit, low, high, label)
      : roundAxis(unit, scale === 'from-zero' ? Math.min(0, low) : low, Math.max(high, options.upTo ?? high), label);
  const frame = new Frame(xAxis, yAxis);
  const shade = frame.column(0, Math.min(shadedUpTo, xAxis.scale.invert(1)), yAxis.scale.invert(1));
  const legend = series.map(({ name, style, tint, points, shown = points[points.length - 1][1] }) => {
    const value = Number.isFinite(shown) ? label(shown) : 'not finite';
    return html`<li><i class="${classOf(style, tint)}"></i>${name} <b>${value}</b></li>`;
  });
  return html`<ul class="legend">${legend}</ul>${frame.draw(name, [
    shadedUpTo > 0 && html`<rect class="shade" ${shade}/>`,
    series.map(({ style, tint }, i) => drawLine(frame, style, lines[i], label, tint)),
  ])}`;
}

export function updateAxis(last: number): Axis {
  return countAxis('Update', Math.max(1, last));
}

/** As many as style.ts has. */
export const TINTS = 8;

function classOf(style: Series['style'], tint?: number): string {
  return tint === undefined ? style : `tint-${tint}`;
}

interface Bucket {
  x: number;
  y: number;
  low: number;
  high: number;
}

function thinned(points: readonly Point[]): Bucket[] {
  const size = Math.ceil(points.length / MAX_POINTS);
  return Array.from({ length: Math.ceil(points.length / size) }, (_, i) => {
    const part = points.slice(i * size, (i + 1) * size);
    let [total, count, low, high] = [0, 0, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
    for (const [, y] of part) {
      if (!Number.isFinite(y)) continue;
      total += y;
      count++;
      low = Math.min(low, y);
      high = Math.max(high, y);
    }
    return { x: (part[0][0] + part[part.length - 1][0]) / 2, y: total / count, low, high };
  });
}

function drawLine(
  frame: Frame,
  style: Series['style'],
  buckets: Bucket[],
  label: (y: number) => string,
  tint?: number,
): Html {
  const finite = buckets.filter(({ y }) => Number.isFinite(y));
  const at = (x: number, y: number): string => `${frame.x(x)} ${frame.y(y)}`;
  const line =
    style === 'baseline' && finite.every(({ y }) => y === finite[0].y)
      ? `M${AREA.left} ${frame.y(finite[0].y)}H${AREA.right}`
      : buckets
          .map(({ x, y }, i) => (Number.isFinite(y) ? (Number.isFinite(buckets[i - 1]?.y) ? 'L' : 'M') + at(x, y) : ''))
          .join('');
  const band = [...finite.map(({ x, high }) => at(x, high)), ...finite.toReversed().map(({ x, low }) => at(x, low))];
  const dotted = style === 'valid' ? finite.length <= MAX_DOTS : style === 'train' && finite.length === 1;
  const dots = finite.map(
    ({ x, y }) =>
      html`<circle cx="${frame.x(x)}" cy="${frame.y(y)}" r="2.4"><title>${label(y)} at ${x}</title></circle>`,
  );
  return html`<g class="${classOf(style, tint)}">${finite.some(({ low, high }) => high > low) && html`<path class="band" d="M${band.join('L')}Z"/>`}<path class="line" d="${line}"/>${dotted && dots}</g>`;
}

export interface Bar {
  from: number;
  to: number;
  value: number;
  /** Shown under the pointer. */
  title: string;
}

export function barChart(
  name: string,
  bars: Bar[],
  { x, unit, label = shortNumber, baseline }: { x: Axis; unit: string; label?: Axis['label']; baseline?: number },
): Html {
  const frame = new Frame(x, roundAxis(unit, 0, largest(bars.map(({ value }) => value)), label));
  const gap = bars.length <= 60 ? 0.08 : 0;
  return frame.draw(name, [
    bars.map(({ from, to, value, title }) => {
      const box = frame.column(from + gap * (to - from), to - gap * (to - from), value);
      return html`<rect class="${gap ? 'bar' : 'bar dense'}" ${box}><title>${title}</title></rect>`;
    }),
    baseline !== undefined && drawLine(frame, 'baseline', thinned([[0, baseline]]), label),
  ]);
}
