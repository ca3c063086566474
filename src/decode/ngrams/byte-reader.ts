export type Chunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** Large enough to cost nothing, and small enough to become a string. */
const MAX_CHUNK_BYTES = 1 << 20;

/** Bytes that come in chunks of any size. */
export class ByteReader {
  private readonly chunks: AsyncGenerator<Uint8Array>;
  private held: Uint8Array = new Uint8Array();

  constructor(chunks: Chunks) {
    this.chunks = (async function* () {
      yield* chunks;
    })();
  }

  /** The next bytes, which stay to be read. Fewer than `count` only at the end. */
  async peek(count: number): Promise<Uint8Array> {
    while (this.held.length < count) {
      const { done, value } = await this.chunks.next();
      if (done) break;
      const before = this.held;
      this.held = before.length === 0 ? value : new Uint8Array(before.length + value.length);
      if (before.length === 0) continue;
      this.held.set(before);
      this.held.set(value, before.length);
    }
    return this.held.subarray(0, count);
  }

  /** False if the bytes end first. */
  async fill(target: Uint8Array): Promise<boolean> {
    for (let filled = 0; filled < target.length; ) {
      const part = await this.next(target.length - filled);
      if (!part) return false;
      target.set(part, filled);
      filled += part.length;
    }
    return true;
  }

  async *rest(): AsyncGenerator<Uint8Array> {
    for (let part = await this.next(); part; part = await this.next()) yield part;
  }

  /** Lets the source close its file or connection. */
  async close(): Promise<void> {
    await this.chunks.return(undefined);
  }

  private async next(most = MAX_CHUNK_BYTES): Promise<Uint8Array | undefined> {
    if ((await this.peek(1)).length === 0) return undefined;
    const part = this.held.subarray(0, most);
    this.held = this.held.subarray(part.length);
    return part;
  }
}
