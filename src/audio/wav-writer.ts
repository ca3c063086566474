import fs from 'node:fs';
import { dirname } from 'node:path';
import { explained, temporaryName } from '../support/files.js';
import { SAMPLE_RATE } from '../support/frames.js';

export const WAV_HEADER_BYTES = 44;

interface WavFormat {
  rate: number;
  channels: number;
  width: number;
  encoding: string;
}

/** The header of a plain WAV file. Past 4 GB its sizes are all ones, which means "to the end of the file". */
export function wavHeader({ rate, channels, width, encoding }: WavFormat, length: number): Buffer {
  const header = Buffer.alloc(WAV_HEADER_BYTES);
  const writeSize = (size: number, at: number): number => header.writeUInt32LE(Math.min(size, 0xffffffff), at);
  header.write('RIFF....WAVEfmt ');
  writeSize(WAV_HEADER_BYTES - 8 + length * channels * width, 4);
  writeSize(16, 16);
  header.writeUInt16LE(encoding === 'float' ? 3 : 1, 20);
  header.writeUInt16LE(channels, 22);
  writeSize(rate, 24);
  writeSize(rate * channels * width, 28);
  header.writeUInt16LE(channels * width, 32);
  header.writeUInt16LE(8 * width, 34);
  header.write('data', 36);
  writeSize(length * channels * width, 40);
  return header;
}

/**
 * Writes 16 kHz mono audio as it comes. The file appears under its name once it is whole. This is not an
 * AtomicFile, which only appends, because the header is known last.
 */
export async function writeWav(
  path: string,
  blocks: AsyncIterable<Float32Array> | Iterable<Float32Array>,
  encoding: 'signed' | 'float' = 'signed',
): Promise<void> {
  const format = { rate: SAMPLE_RATE, channels: 1, width: encoding === 'float' ? 4 : 2, encoding };
  const temporary = temporaryName(path);
  const descriptor = explained(path, () => {
    fs.mkdirSync(dirname(path), { recursive: true });
    return fs.openSync(temporary, 'wx');
  });
  try {
    let length = 0;
    explained(path, () => fs.writeFileSync(descriptor, wavHeader(format, 0)));
    for await (const block of blocks) {
      explained(path, () => fs.writeFileSync(descriptor, encoding === 'float' ? block : toIntegers(block)));
      length += block.length;
    }
    explained(path, () => {
      fs.writeSync(descriptor, wavHeader(format, length), 0, WAV_HEADER_BYTES, 0);
      fs.fsyncSync(descriptor);
      fs.renameSync(temporary, path);
    });
  } finally {
    fs.closeSync(descriptor);
    fs.rmSync(temporary, { force: true });
  }
}

function toIntegers(samples: Float32Array): Int16Array {
  const integers = new Int16Array(samples.length);
  for (let i = 0; i < samples.length; i++) {
    integers[i] = Math.max(-32768, Math.min(32767, Math.round(samples[i] * 32768)));
  }
  return integers;
}
