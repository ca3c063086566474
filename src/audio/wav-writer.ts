import { AtomicFile } from '../support/files.js';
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

/** Writes 16 kHz mono audio as it comes. The file appears under its name once it is whole. */
export async function writeWav(
  path: string,
  blocks: AsyncIterable<Float32Array> | Iterable<Float32Array>,
  encoding: 'signed' | 'float' = 'signed',
): Promise<void> {
  const format = { rate: SAMPLE_RATE, channels: 1, width: encoding === 'float' ? 4 : 2, encoding };
  const file = new AtomicFile(path);
  try {
    let length = 0;
    file.write(wavHeader(format, 0));
    for await (const block of blocks) {
      file.write(encoding === 'float' ? block : toIntegers(block));
      length += block.length;
    }
    file.rewriteStart(wavHeader(format, length));
    file.commit();
  } finally {
    file.discard();
  }
}

function toIntegers(samples: Float32Array): Int16Array {
  const integers = new Int16Array(samples.length);
  for (let i = 0; i < samples.length; i++) {
    integers[i] = Math.max(-32768, Math.min(32767, Math.round(samples[i] * 32768)));
  }
  return integers;
}
