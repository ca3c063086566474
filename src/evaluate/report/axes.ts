// Scales, ticks and the frame that every chart is drawn in.
import { type Content, type Html, html } from './html.js';

export interface Axis {
  low: number;
  high: number;
  ticks: number[];
  label(value: number): string;
  logarithmic?: boolean;
}

/** Three digits at most: 0.25, 4.48, 32k, 5e-4. */
export function shortNumber(value: number): string {
  const size = Math.abs(value);
  const digits = (number: number): string => String(Number(number.toPrecision(3)));
  if (size >= 1e9 || (size > 0 && size < 1e-3)) return exponential(value);
  if (size >= 1e6) return `${digits(value / 1e6)}M`;
  return size >= 1e3 ? `${digits(value / 1e3)}k` : digits(value);
}

export function exponential(value: number): string {
  return Number(value.toPrecision(2)).toExponential().replace('+', '');
}

export function shortPercent(share: number): string {
  return `${shortNumber(Math.round(1e6 * share) / 1e4)}%`;
}

/** Round ticks within exactly this range, no closer than `smallestStep`. */
export function exactAxis(low: number, high: number, label = shortNumber, smallestStep = 0, count = 5): Axis {
  const step = Math.max(smallestStep, roundStep((high - low) / count));
  const first = Math.ceil(low / step - 1e-9);
  const ticks = Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
  return { low, high, ticks, label };
}

/** The range, widened to round ends. Labels have three digits, so it is never too narrow for them to differ. */
export function roundAxis(low: number, high: number, label = shortNumber): Axis {
  const step = roundStep(Math.max(high - low, 0.04 * Math.max(-low, high)) / 5 || 0.2);
  const bottom = Math.floor(low / step + 1e-9) * step;
  return exactAxis(bottom, Math.max(bottom + step, Math.ceil(high / step - 1e-9) * step), label, step, 10);
}

export function logAxis(low: number, high: number, label = shortNumber): Axis {
  const bottom = Math.floor(Math.log10(low));
  const top = Math.max(bottom + 1, Math.ceil(Math.log10(high)));
  const powers = exactAxis(bottom, top, label, 1).ticks;
  return { low: 10 ** bottom, high: 10 ** top, ticks: powers.map((power) => 10 ** power), label, logarithmic: true };
}

function roundStep(rough: number): number {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough * (1 - 1e-9)) ?? 10);
}

export interface Size {
  width: number;
  height: number;
}

export const NARROW: Size = { width: 344, height: 176 };
export const WIDE_WIDTH = 1080;
const MARGIN = { left: 44, right: 14, top: 8, bottom: 22 };

/** A plotting area, and the place in it of each value. */
export class Frame {
  readonly left = MARGIN.left;
  readonly top = MARGIN.top;
  readonly right: number;
  readonly bottom: number;

  constructor(
    private readonly size: Size,
    private readonly xAxis: Axis,
    private readonly yAxis: Axis,
  ) {
    this.right = size.width - MARGIN.right;
    this.bottom = size.height - MARGIN.bottom;
  }

  x(value: number): number {
    return tenths(this.left + (this.right - this.left) * share(this.xAxis, value));
  }

  y(value: number): number {
    return tenths(this.bottom - (this.bottom - this.top) * share(this.yAxis, value));
  }

  /** A rectangle between two corners given as values. */
  box([x0, y0]: [number, number], [x1, y1]: [number, number]): Html {
    const [width, height] = [tenths(this.x(x1) - this.x(x0)), tenths(this.y(y0) - this.y(y1))];
    return html`x="${this.x(x0)}" y="${this.y(y1)}" width="${width}" height="${height}"`;
  }

  /** The chart: grid, labels, then `marks`. `name` is read out by screen readers. */
  draw(name: string, marks: Content, grid = true): Html {
    const rows = this.yAxis.ticks.map((tick) => [
      grid && html`<path class="grid" d="M${this.left} ${this.y(tick)}H${this.right}"/>`,
      html`<text class="y" x="${this.left - 6}" y="${this.y(tick)}">${this.yAxis.label(tick)}</text>`,
    ]);
    const columns = this.xAxis.ticks.map(
      (tick) => html`<text class="x" x="${this.x(tick)}" y="${this.bottom + 15}">${this.xAxis.label(tick)}</text>`,
    );
    return html`<svg viewBox="0 0 ${this.size.width} ${this.size.height}" role="img" aria-label="${name}">${rows}${columns}${marks}</svg>`;
  }
}

function share({ low, high, logarithmic }: Axis, value: number): number {
  return logarithmic ? Math.log(Math.max(low, value) / low) / Math.log(high / low) : (value - low) / (high - low);
}

function tenths(value: number): number {
  return Math.round(10 * value) / 10;
}
