// Files that hold the units of many recordings, a row for each.

import type { SchemaElement } from 'hyparquet-writer';
import { damaged } from '../formats/tensor-file.js';
import { codeOf, explainFileError, messageOf } from '../support/errors.js';
import { writeAtomically } from '../support/files.js';

export interface UnitRow {
  name: string;
  units: number[];
  /** The frames that each unit lasts. Absent where there is a unit for each frame. */
  durations?: number[];
}

export const SHARD_FORMATS = ['jsonl', 'parquet'] as const;
export type ShardFormat = (typeof SHARD_FORMATS)[number];

/** The Parquet writer holds a group's values as JavaScript numbers, several times over. */
const UNITS_PER_ROW_GROUP = 100_000;

export function shardName(number: number, format: ShardFormat): string {
  return `units-${String(number).padStart(5, '0')}.${format}`;
}

export function isShardName(name: string): boolean {
  return /^units-\d{5,}\.(jsonl|parquet)$/.test(name);
}

/** 7 7 7 2 → units 7 2, durations 3 1. */
export function deduplicated({ name, units: frames }: UnitRow): UnitRow {
  const [units, durations]: number[][] = [[], []];
  for (const unit of frames) {
    if (unit === units.at(-1)) durations[durations.length - 1]++;
    else {
      units.push(unit);
      durations.push(1);
    }
  }
  return { name, units, durations };
}

/** The rows all have durations, or none has. `origin` goes into the metadata of a format that has any. */
export async function writeShard(
  path: string,
  format: ShardFormat,
  rows: Iterable<UnitRow>,
  origin: object,
): Promise<void> {
  if (format === 'parquet') return writeAtomically(path, await parquetOf(rows, origin));
  writeAtomically(path, (write) => {
    for (const row of rows) write(`${JSON.stringify(row)}\n`);
  });
}

async function parquetOf(rows: Iterable<UnitRow>, origin: object): Promise<Uint8Array> {
  const { ByteWriter, ParquetWriter } = await import('hyparquet-writer');
  const writer = new ByteWriter();
  const kvMetadata = [{ key: 'hubert-pretrain/extract', value: JSON.stringify(origin) }];
  let parquet: InstanceType<typeof ParquetWriter> | undefined;
  for (const group of rowGroups(rows)) {
    const columns = Object.keys(group[0]) as (keyof UnitRow)[];
    parquet ??= new ParquetWriter({ writer, schema: schemaOf(columns), kvMetadata });
    const columnData = columns.map((name) => ({ name, data: group.map((row) => row[name]) }));
    await parquet.write({ columnData, rowGroupSize: group.length });
  }
  await parquet?.finish();
  return writer.getBytes();
}

function* rowGroups(rows: Iterable<UnitRow>): Generator<UnitRow[]> {
  let [group, units]: [UnitRow[], number] = [[], 0];
  for (const row of rows) {
    group.push(row);
    units += row.units.length;
    if (units < UNITS_PER_ROW_GROUP) continue;
    yield group;
    [group, units] = [[], 0];
  }
  if (group.length > 0) yield group;
}

/** A string, then lists of int32, each in the three levels that Parquet prescribes. */
function schemaOf([name, ...lists]: string[]): SchemaElement[] {
  return [
    { name: 'root', num_children: 1 + lists.length },
    { name, type: 'BYTE_ARRAY', converted_type: 'UTF8', repetition_type: 'REQUIRED' },
    ...lists.flatMap((list): SchemaElement[] => [
      { name: list, converted_type: 'LIST', repetition_type: 'REQUIRED', num_children: 1 },
      { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
      { name: 'element', type: 'INT32', repetition_type: 'REQUIRED' },
    ]),
  ];
}

/** Whichever of a row's three columns the file has, unchecked, with one row group in memory at a time. */
export async function* readParquetRows(path: string): AsyncGenerator<Record<string, unknown>, void> {
  const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects, parquetSchema } = await import('hyparquet');
  const { compressors } = await import('hyparquet-compressors');
  try {
    const file = await asyncBufferFromFile(path);
    const metadata = await parquetMetadataAsync(file);
    const present = parquetSchema(metadata).children.map(({ element }) => element.name);
    const columns = present.filter((name) => ['name', 'units', 'durations'].includes(name));
    for (const group of metadata.row_groups) {
      const one = { ...metadata, row_groups: [group], num_rows: group.num_rows };
      yield* await parquetReadObjects({ file, metadata: one, columns, compressors });
    }
  } catch (error) {
    throw codeOf(error) ? explainFileError(error, path) : damaged(path, `it is not Parquet (${messageOf(error)})`);
  }
}
