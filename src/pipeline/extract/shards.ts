// Units as shards. Each rank adds its batches to a journal of the round, and the leader makes a shard of each round.

import fs from 'node:fs';
import { join } from 'node:path';
import {
  deduplicated,
  isShardName,
  type ShardFormat,
  shardName,
  type UnitRow,
  writeShard,
} from '../../labels/unit-shards.js';
import { UsageError } from '../../support/errors.js';
import { namesIn, writeAtomically } from '../../support/files.js';
import { appendBatch, readBatches } from '../../support/journal.js';
import { type Draft, type Entry, HIDDEN_FOLDER, type Store } from './store.js';

const PENDING = /^round-(\d+)-rank-\d+$/;

interface PendingRow {
  entry: Entry;
  /** Among the call's recordings. */
  position: number;
  /** uint16, in base 64. */
  units: string;
}

export class ShardStore implements Store {
  readonly written = new Map<string, Entry & { file: string }>();
  private readonly hidden: string;

  constructor(
    private readonly folder: string,
    private readonly shards: { format: ShardFormat; deduplicate?: boolean; origin: object },
    private readonly rank: number,
  ) {
    this.hidden = join(folder, HIDDEN_FOLDER);
    for (const file of this.journals()) {
      for (const { entry } of readBatches<PendingRow>(file)) this.written.set(entry.name, { ...entry, file });
    }
    for (const shard of namesIn(folder).filter(isShardName)) {
      const file = join(folder, shard);
      if (!fs.existsSync(this.contentsOf(shard))) {
        throw new UsageError(
          `There is no record of what made ${file}, so nothing may join it. Choose another --output.`,
        );
      }
      for (const entry of readBatches<Entry>(this.contentsOf(shard))) this.written.set(entry.name, { ...entry, file });
    }
  }

  fileOf(): undefined {
    return undefined;
  }

  /** A new shard takes a number that no file has. */
  check(): void {}

  begin(_name: string, frames: number): Draft {
    const units = new Uint16Array(frames);
    let filled = 0;
    return {
      write(values): void {
        units.set(values, filled);
        filled += values.length;
      },
      finish: (entry, position): PendingRow => ({
        entry,
        position,
        units: Buffer.from(units.buffer).toString('base64'),
      }),
      discard: () => {},
    };
  }

  record(batch: readonly object[], round: number): void {
    appendBatch(join(this.hidden, `round-${round}-rank-${this.rank}`), batch);
  }

  async seal(round?: number): Promise<string[]> {
    const journals = this.journals(round);
    const rows = new Map<string, PendingRow>();
    for (const journal of journals) {
      for (const row of readBatches<PendingRow>(journal)) {
        // A kill may have come between a shard and the removal of its journals.
        const isSealed = this.written.get(row.entry.name)?.file.startsWith(this.hidden) === false;
        if (!isSealed) rows.set(row.entry.name, row);
      }
    }
    if (rows.size > 0) await this.write([...rows.values()].sort((a, b) => a.position - b.position));
    for (const journal of journals) fs.rmSync(journal);
    return namesIn(this.folder)
      .filter(isShardName)
      .map((shard) => join(this.folder, shard));
  }

  private async write(rows: readonly PendingRow[]): Promise<void> {
    const { format, deduplicate, origin } = this.shards;
    let number = 0;
    while (fs.existsSync(join(this.folder, shardName(number, format)))) number++;
    const shard = shardName(number, format);
    const file = join(this.folder, shard);
    // This comes first, since it counts only while its shard exists.
    writeAtomically(this.contentsOf(shard), JSON.stringify(rows.map(({ entry }) => entry)));
    function* unitRows(): Generator<UnitRow> {
      for (const { entry, units } of rows) {
        const { buffer } = new Uint8Array(Buffer.from(units, 'base64'));
        const row = { name: entry.name, units: Array.from(new Uint16Array(buffer)) };
        yield deduplicate ? deduplicated(row) : row;
      }
    }
    await writeShard(file, format, unitRows(), origin);
    for (const { entry } of rows) this.written.set(entry.name, { ...entry, file });
  }

  private contentsOf(shard: string): string {
    return join(this.hidden, `${shard}.contents`);
  }

  private journals(round?: number): string[] {
    return namesIn(this.hidden)
      .filter((name) => PENDING.test(name) && (round === undefined || name.startsWith(`round-${round}-`)))
      .map((name) => join(this.hidden, name));
  }
}
