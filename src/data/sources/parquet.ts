// Parquet as Hugging Face's `datasets` writes it: a column of audio, as bytes or as paths, and perhaps one of text.
import { basename } from 'node:path';
import type { FileMetaData, RowGroup } from 'hyparquet';
import { explainFileError, messageOf, PretrainError } from '../../support/errors.js';
import { formatBytes } from '../../support/format.js';
import { isObject, type JsonObject } from '../../support/json.js';
import { columnsOf, readRecord } from './columns.js';
import type { Row, Source } from './source.js';

/** A row group is held in memory. */
const LARGEST_GROUP_BYTES = 2e9;

export const parquet: Source = {
  // Not the units that `extract` writes.
  names: /^(?!\.|units-\d+\.).*\.parquet$/i,
  async *rows({ path }): AsyncGenerator<Row> {
    const { audio, groups, read } = await openParquet(path);
    for (const group of groups) {
      // Where the statistics tell that every row has its bytes, they need not be read yet.
      const allHeld = audio !== undefined && chunkOf(group, audio)?.statistics?.null_count === 0n;
      for (const [i, record] of (await read(group, !allHeld)).entries()) {
        const index = group.first + i;
        const fail = (problem: string): Error => new PretrainError(`${path}, row ${index + 1}: ${problem}`);
        const cell = audio && record[audio[0]];
        const fields = isObject(cell) && cell.path ? { audio_path: cell.path, ...record } : record;
        if (allHeld || bytesIn(record, audio)) {
          // Any times tell where the clip was cut from, so they are not read.
          const row = readRecord(fields);
          const name = basename(row.path) || `${basename(path).replace(/\.parquet$/i, '')}-${index}`;
          yield { ...row, line: index + 1, path: name, place: { index } };
        } else {
          const row = { ...readRecord(fields, fail), line: index + 1 };
          if (row.segment) row.segment.origin = { file: path, line: index + 1 };
          yield row.path
            ? row
            : { ...row, path: `row ${index + 1}`, place: { index }, problem: 'no audio: it is null' };
        }
      }
    }
  },
  async *unpack(path, first): AsyncGenerator<[number, Uint8Array], void> {
    const { audio, groups, read } = await openParquet(path);
    for (const group of groups.filter(({ end }) => end > first)) {
      for (const [i, record] of (await read(group, true)).entries()) {
        const bytes = bytesIn(record, audio);
        if (bytes) yield [group.first + i, bytes];
      }
    }
  },
};

/** Its rows are those from `first` to before `end`. */
type Group = RowGroup & { first: number; end: number };

interface ParquetFile {
  /** The path in the schema of the audio's bytes. Absent if there are only paths. */
  audio: string[] | undefined;
  groups: Group[];
  read(group: Group, withAudio: boolean): Promise<JsonObject[]>;
}

async function openParquet(path: string): Promise<ParquetFile> {
  const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects, parquetSchema } = await import('hyparquet');
  const { compressors } = await import('hyparquet-compressors');
  const refuse = (error: unknown): never => {
    const explanation = explainFileError(error, path);
    if (explanation !== error) throw explanation;
    throw new PretrainError(`${path} is not a whole Parquet file (${messageOf(error)}). Copy it again.`);
  };
  const file = await asyncBufferFromFile(path).catch(refuse);
  const metadata = await parquetMetadataAsync(file).catch(refuse);

  const top = parquetSchema(metadata).children;
  const leaves = top.flatMap((column) => column.children.find(({ element }) => element.name === 'bytes') ?? column);
  const binary = leaves.filter(
    ({ element: { type, converted_type, logical_type } }) => type === 'BYTE_ARRAY' && !converted_type && !logical_type,
  );
  const audio = binary.find((leaf) => /audio|speech|wav|flac|mp3|opus/i.test(leaf.path[0])) ?? binary[0];
  const names = top.map(({ element }) => element.name);
  if (!audio && !columnsOf(names).meanings.includes('path')) {
    throw new PretrainError(
      `${path} has no audio among its columns (${names.join(', ')}). Write it with an Audio column.`,
    );
  }
  const columns = top
    .filter((column) => column.children.length === 0 || column.path[0] === audio?.path[0])
    .map((column) => column.path[0]);

  let rows = 0;
  const groups = metadata.row_groups.map((group) => {
    const first = rows;
    rows += Number(group.num_rows);
    return { ...group, first, end: rows };
  });
  const read = async (group: Group, withAudio: boolean): Promise<JsonObject[]> => {
    const bytes = Number((audio && chunkOf(group, audio.path)?.total_uncompressed_size) ?? 0);
    if (bytes > LARGEST_GROUP_BYTES) {
      throw new PretrainError(
        `${path} has a row group of ${formatBytes(bytes)}, and the limit is 2 GB. Write smaller ones.`,
      );
    }
    let view: FileMetaData = { ...metadata, row_groups: [group], num_rows: group.num_rows };
    // A column can be chosen only whole, so the bytes are hidden from the schema to read the paths beside them.
    if (audio && !withAudio) {
      const parent = top.find(({ children }) => children.includes(audio))?.element ?? metadata.schema[0];
      const schema = metadata.schema
        .filter((element) => element !== audio.element)
        .map((element) =>
          element === parent ? { ...element, num_children: Number(element.num_children) - 1 } : element,
        );
      const others = group.columns.filter(({ meta_data }) => meta_data !== chunkOf(group, audio.path));
      view = { ...view, schema, row_groups: [{ ...group, columns: others }] };
    }
    const present = columns.filter((name) =>
      view.row_groups[0].columns.some((chunk) => chunk.meta_data?.path_in_schema[0] === name),
    );
    if (present.length === 0) return Array.from({ length: group.end - group.first }, () => ({}));
    return parquetReadObjects({ file, metadata: view, columns: present, compressors, utf8: false }).catch(refuse);
  };
  return { audio: audio?.path, groups, read };
}

function chunkOf(group: RowGroup, column: string[]): RowGroup['columns'][number]['meta_data'] {
  return group.columns.find(({ meta_data }) => meta_data?.path_in_schema.join() === column.join())?.meta_data;
}

function bytesIn(record: JsonObject, column: string[] | undefined): Uint8Array | undefined {
  const cell = column && record[column[0]];
  const bytes = cell instanceof Uint8Array || !isObject(cell) ? cell : cell.bytes;
  return bytes instanceof Uint8Array ? bytes : undefined;
}
