// Grids of values as palette PNGs, which keep a spectrogram to tens of kilobytes inside the page.
import { crc32, deflateSync } from 'node:zlib';

/** Colours as 0xRRGGBB, evenly spaced from the value 0 to the value 1. */
export type ColourRamp = readonly number[];

const LEVELS = 64;
const SIGNATURE = Buffer.from([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a]);

/** A data URL. `value` is from 0 to 1, and row 0 is at the top. */
export function heatMap(
  columns: number,
  rows: number,
  ramp: ColourRamp,
  value: (column: number, row: number) => number,
): string {
  // Each row opens with its filter's number, 0 for none.
  const pixels = Buffer.alloc(rows * (columns + 1));
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      pixels[row * (columns + 1) + 1 + column] = Math.round(
        (LEVELS - 1) * Math.min(1, Math.max(0, value(column, row))),
      );
    }
  }
  const [bitDepth, indexedColour] = [8, 3];
  const header = Buffer.concat([uint32(columns), uint32(rows), Buffer.from([bitDepth, indexedColour, 0, 0, 0])]);
  const file = Buffer.concat([
    SIGNATURE,
    chunk('IHDR', header),
    chunk('PLTE', palette(ramp)),
    chunk('IDAT', deflateSync(pixels)),
    chunk('IEND', Buffer.alloc(0)),
  ]);
  return `data:image/png;base64,${file.toString('base64')}`;
}

function palette(ramp: ColourRamp): Buffer {
  const channels = Array.from({ length: LEVELS }, (_, level) => {
    const place = (level / (LEVELS - 1)) * (ramp.length - 1);
    const below = Math.min(Math.floor(place), ramp.length - 2);
    return [16, 8, 0].map((shift) => {
      const [from, to] = [(ramp[below] >> shift) & 255, (ramp[below + 1] >> shift) & 255];
      return Math.round(from + (to - from) * (place - below));
    });
  });
  return Buffer.from(channels.flat());
}

function chunk(type: string, data: Buffer): Buffer {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([uint32(data.length), body, uint32(crc32(body))]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
