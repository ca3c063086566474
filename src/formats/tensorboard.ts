// TensorBoard event files: TFRecord frames around `tensorflow.Event` messages, of which we write three kinds.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import crc32c from 'crc-32/crc32c.js';

// Field numbers, from TensorFlow's event.proto and summary.proto.
const EVENT = { wallTime: 1, step: 2, fileVersion: 3, summary: 5, sessionLog: 7 };
const SUMMARY_VALUE = 1;
const VALUE = { tag: 1, simpleValue: 2 };
const SESSION_STATUS = 1;
const SESSION_START = 1;

/** The name sorts after those of earlier files, which is how a running TensorBoard finds its way to it. */
export function eventFileName(unixMilliseconds: number): string {
  return `events.out.tfevents.${(unixMilliseconds / 1000).toFixed(3)}.hubert-pretrain`;
}

/** The opening of a file. Its start at step 0 makes a running TensorBoard forget the files that this one replaces. */
export function openingEvents(time: number): Uint8Array {
  const version = event(time, 0).tag(EVENT.fileVersion, WireType.LengthDelimited).string('brain.Event:2');
  const start = event(time, 0).tag(EVENT.sessionLog, WireType.LengthDelimited).fork();
  start.tag(SESSION_STATUS, WireType.Varint).int32(SESSION_START).join();
  return Buffer.concat([framed(version.finish()), framed(start.finish())]);
}

export function scalarsEvent(time: number, step: number, scalars: Iterable<readonly [string, number]>): Uint8Array {
  const writer = event(time, step).tag(EVENT.summary, WireType.LengthDelimited).fork();
  for (const [tag, value] of scalars) {
    writer.tag(SUMMARY_VALUE, WireType.LengthDelimited).fork();
    writer.tag(VALUE.tag, WireType.LengthDelimited).string(tag);
    // Rounded first, since the writer refuses a finite number beyond float32.
    writer.tag(VALUE.simpleValue, WireType.Bit32).float(Math.fround(value)).join();
  }
  return framed(writer.join().finish());
}

function event(time: number, step: number): BinaryWriter {
  return new BinaryWriter()
    .tag(EVENT.wallTime, WireType.Bit64)
    .double(time)
    .tag(EVENT.step, WireType.Varint)
    .int64(step);
}

/** The length, its checksum, the data, its checksum. */
function framed(data: Uint8Array): Uint8Array {
  const frame = Buffer.alloc(data.length + 16);
  frame.writeBigUInt64LE(BigInt(data.length));
  frame.writeUInt32LE(maskedChecksum(frame.subarray(0, 8)), 8);
  frame.set(data, 12);
  frame.writeUInt32LE(maskedChecksum(data), 12 + data.length);
  return frame;
}

function maskedChecksum(bytes: Uint8Array): number {
  const crc = crc32c.buf(bytes);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}
