// Opus in Ogg (RFC 7845), through libopus, which decodes straight to 16 kHz.
import type { AudioFile, Block, Sequential } from './audio-file.js';
import { lastPage, pageAt } from './ogg.js';

/** Granule positions and the pre-skip count at this rate, whatever the audio's own. */
const CLOCK = 48_000;
const HEADER_PACKETS = 2;
/** The size of opus-decoder's input buffer for one channel. */
const LARGEST_PACKET = 3840;

/** Undefined for any Ogg file but one mono or stereo Opus stream. The others are left to ffmpeg. */
export function openOpus(file: AudioFile, start: number): Sequential | undefined {
  const [first, last] = [pageAt(file, start), lastPage(file)];
  if (!first || first.body.length < 19 || first.body.toString('latin1', 0, 8) !== 'OpusHead') return undefined;
  const head = first.body;
  const alone = last.serial === first.serial && pageAt(file, start + first.bytes.length)?.serial === first.serial;
  if (!alone || head[18] !== 0 || (head[9] !== 1 && head[9] !== 2)) return undefined;
  return { seconds: Math.max(0, last.granule / CLOCK), blocks: () => decodeOpus(file, start, head) };
}

async function* decodeOpus(file: AudioFile, start: number, head: Buffer): AsyncGenerator<Block> {
  const rate = head.readUInt32LE(12) === 8000 ? 8000 : 16_000;
  const gain = 10 ** (head.readInt16LE(16) / (20 * 256));
  const { OpusDecoder } = await import('opus-decoder');
  const decoder = new OpusDecoder<typeof rate>({ sampleRate: rate, channels: head[9] });
  await decoder.ready;
  try {
    const [preSkip, ticksPerSample] = [head.readUInt16LE(10), CLOCK / rate];
    let toSkip = Math.floor(preSkip / ticksPerSample);
    for (const { packets, ticks } of audioPages(file, start)) {
      if (packets.some(({ length }) => length > LARGEST_PACKET * head[9]))
        throw file.bad('damaged: a packet is too long');
      const { channelData, samplesDecoded, errors } = decoder.decodeFrames(packets);
      if (errors.length > 0) throw file.bad(`damaged: the Opus decoder says "${errors[0].message}"`);
      const end = Math.min(
        samplesDecoded,
        Math.floor(Math.max(0, ticks - (preSkip % ticksPerSample)) / ticksPerSample),
      );
      const channels = channelData.map((samples) => samples.subarray(toSkip, end));
      toSkip = Math.max(0, toSkip - end);
      yield { rate, channels: gain === 1 ? channels : channels.map((samples) => samples.map((value) => value * gain)) };
    }
  } finally {
    decoder.free();
  }
}

/** The packets that end on each page. `ticks` limits the last page's audio, whose final packet is padded. */
function* audioPages(file: AudioFile, start: number): Generator<{ packets: Buffer[]; ticks: number }> {
  let unfinished: Buffer[] = [];
  let [count, granule] = [0, 0];
  for (let position = start; position < file.size; ) {
    const page = pageAt(file, position);
    if (!page && count === 0) return;
    if (!page) throw file.bad(`damaged: the Ogg page at byte ${position} fails its checksum`);
    const packets: Buffer[] = [];
    let at = 0;
    for (const length of page.lacing) {
      unfinished.push(page.body.subarray(at, at + length));
      at += length;
      if (length === 255) continue;
      if (count++ >= HEADER_PACKETS) packets.push(Buffer.concat(unfinished));
      unfinished = [];
    }
    const ticks = page.endsStream ? Math.max(0, page.granule - granule) : Number.POSITIVE_INFINITY;
    if (packets.length > 0) yield { packets, ticks };
    if (page.granule >= 0) granule = page.granule;
    // A tag may follow the stream's end. So may the stream again, in files that were joined.
    if (page.endsStream) [count, granule] = [0, 0];
    position += page.bytes.length;
  }
}
