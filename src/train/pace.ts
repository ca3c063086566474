// The progress bar of a run.
import type { Monitor } from '../support/events.js';
import { formatCount, formatPercent } from '../support/format.js';
import type { Sums, Task } from './tasks/task.js';

/** The weight of the newest update in the figures shown. */
const SMOOTHING = 0.1;

export class Pace {
  private readonly recent: Record<string, number> = {};
  private readonly since = performance.now();
  private updates = 0;

  constructor(
    private readonly title: string,
    private readonly task: Task,
    private readonly total: number,
    private readonly monitor: Monitor,
  ) {}

  start(done: number): void {
    this.monitor.report({ type: 'progress', task: this.title, done, total: this.total, unit: '' });
  }

  show(done: number, sums: Sums, seconds: number): void {
    const { recent, task, total } = this;
    for (const [name, value] of Object.entries({ ...sums, seconds })) {
      recent[name] = (1 - SMOOTHING) * (recent[name] ?? 0) + value;
    }
    const speed = recent.audioSeconds / recent.seconds;
    const share = recent.peakSeconds > 0 ? `, ${formatPercent(recent.peakSeconds / recent.seconds)} of peak` : '';
    const status = `${task.meaning.status(task.metrics(recent as Sums))}, ${speed < 10 ? speed.toFixed(1) : formatCount(speed)} audio s/s${share}`;
    // From all the time so far, so that validation and checkpoints count.
    const secondsLeft = ((total - done) * (performance.now() - this.since)) / 1000 / ++this.updates;
    this.monitor.report({ type: 'progress', task: this.title, done, total, unit: '', status, secondsLeft });
  }
}
