// A run's measurements. metrics.jsonl is the record; the TensorBoard files are a view of it, rebuilt at each start.

import fs from 'node:fs';
import { join } from 'node:path';
import type { ProgressEvent } from '../support/events.js';
import { appendToFile, explained, syncFile, writeAtomically } from '../support/files.js';
import { wholeLines } from '../support/journal.js';
import { isObject, type JsonObject } from '../support/json.js';
import { bySplit, layout, type RunName, SPLITS, type Split } from '../support/layout.js';
import { refuseNewerFormat } from '../support/stored-json.js';
import { eventFileName, openingEvents, scalarsEvent } from './tensorboard.js';

const VERSION = 1;

/** A measurement that was not finite is null. The log adds `time`, in seconds since 1970. */
export type MetricsRecord = { step: number; split: Split; [name: string]: number | string | null | undefined };

/** What the logs open in this process hold, so that a report made during training need not parse it again. */
const openLogs = new Map<string, readonly MetricsRecord[]>();

/** Every whole record, in the order of writing. A run that has no log yet has none. */
export function readMetrics(runFolder: string): readonly MetricsRecord[] {
  const path = layout.metrics(runFolder);
  return openLogs.get(path) ?? parseLog(path);
}

export function metricsEvent(name: RunName, record: MetricsRecord): ProgressEvent {
  const { step, split, time } = record;
  const [run, iteration] = [layout.run('', name), name === 'finetune' ? undefined : name];
  const metrics = Object.fromEntries(scalarsOf(record));
  return { type: 'metrics', run, iteration, step, split, time: Number(time), metrics };
}

export class MetricsLog {
  readonly records: MetricsRecord[];
  private readonly path: string;
  private readonly eventFiles: Record<Split, string>;

  /** Drops what was written after `resumedStep`, since those updates are about to be made again. */
  constructor(
    runFolder: string,
    resumedStep: number,
    private readonly onAppend?: (record: MetricsRecord) => void,
  ) {
    this.path = layout.metrics(runFolder);
    this.records = parseLog(this.path).filter((record) => record.step <= resumedStep);
    writeAtomically(this.path, (write) => {
      for (const records of inThousands(this.records)) write(records.map(lineOf).join(''));
    });
    // A folder for each split, so that TensorBoard draws both on one chart.
    this.eventFiles = bySplit((split) => {
      const records = this.records.filter((record) => record.split === split);
      return rebuildEvents(join(layout.tensorboard(runFolder), split), records);
    });
    openLogs.set(this.path, this.records);
  }

  append(record: MetricsRecord): void {
    // Through JSON, so that `records` is the same before and after a restart.
    const stored: MetricsRecord = JSON.parse(JSON.stringify({ ...record, time: record.time ?? Date.now() / 1000 }));
    appendToFile(this.path, lineOf(stored));
    appendToFile(this.eventFiles[stored.split], eventOf(stored));
    this.records.push(stored);
    this.onAppend?.(stored);
  }

  /** Call before saving a checkpoint, so that a power cut cannot leave the log behind it. */
  sync(): void {
    explained(this.path, () => syncFile(this.path));
  }

  close(): void {
    openLogs.delete(this.path);
  }
}

/** A line that a crash tore, or filled with zeros, is passed over: a lost point on a curve must not stop a run. */
function parseLog(path: string): MetricsRecord[] {
  const records: MetricsRecord[] = [];
  for (const line of wholeLines(path)) {
    const { version, ...record } = isObject(line) ? line : ({} as JsonObject);
    if (typeof version === 'number') refuseNewerFormat(path, version, VERSION);
    if (Number.isSafeInteger(record.step) && SPLITS.includes(record.split as Split)) {
      records.push(record as MetricsRecord);
    }
  }
  return records;
}

function lineOf({ step, split, ...values }: MetricsRecord): string {
  return `${JSON.stringify({ step, split, ...values, version: VERSION })}\n`;
}

function scalarsOf({ step: _step, split: _split, time: _time, ...values }: MetricsRecord): [string, number][] {
  return Object.entries(values).flatMap(([name, value]): [string, number][] =>
    typeof value === 'number' || value === null ? [[name, value ?? Number.NaN]] : [],
  );
}

function eventOf(record: MetricsRecord): Uint8Array {
  return scalarsEvent(typeof record.time === 'number' ? record.time : 0, record.step, scalarsOf(record));
}

function rebuildEvents(folder: string, records: readonly MetricsRecord[]): string {
  const name = eventFileName(Date.now());
  writeAtomically(join(folder, name), (write) => {
    write(openingEvents(Number(records[0]?.time ?? Date.now() / 1000)));
    for (const part of inThousands(records)) write(Buffer.concat(part.map(eventOf)));
  });
  for (const other of fs.readdirSync(folder)) {
    if (other !== name && /tfevents.*\.hubert-pretrain/.test(other)) fs.rmSync(join(folder, other), { force: true });
  }
  return join(folder, name);
}

function* inThousands<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += 1000) yield items.slice(start, start + 1000);
}
