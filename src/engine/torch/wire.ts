// An operator's arguments and results, as native/operators.cc reads and writes them in one array of numbers.
import type { Addon } from './addon.js';

/** Of a tensor, only this crosses. */
interface Sent {
  id: number;
  place: string;
}
type Value = Sent | number | boolean | string | null | undefined | readonly Value[];

const [UNDEFINED, NONE, NUMBER, BOOLEAN, TENSOR, TEXT, LIST] = [0, 1, 2, 3, 4, 5, 6];

export class Wire<Tensor extends Sent> {
  numbers = new Float64Array(1024);
  texts: string[] = [];
  /** Of the tensors among the values last written. */
  place: Tensor['place'] | undefined;
  private end = 0;

  /** Writes `count` values, and gives the place in `numbers` where they start. They last until the next call. */
  write(values: readonly Value[], count: number): number {
    if (values.length > count) throw new Error('There are too many arguments.');
    // Asking for a tensor's number may compute it, and so come here again, in the middle of these values.
    const start = this.end;
    if (start === 0 && this.texts.length > 0) this.texts = [];
    this.place = undefined;
    try {
      for (let i = 0; i < count; i++) this.add(values[i]);
    } finally {
      this.end = start;
    }
    return start;
  }

  /** The results of the call that `write` prepared. Those that are no tensors are undefined. */
  read(answer: ReturnType<Addon['call']>, wrap: (id: number, dtype: number, shape: number[]) => Tensor): Tensor[] {
    if (typeof answer === 'string') return [];
    const isHere = typeof answer === 'number';
    const [numbers, end] = isHere ? [this.numbers, answer] : [answer, answer.length];
    const results: (Tensor | undefined)[] = [];
    for (let i = isHere ? this.end : 0; i < end; ) {
      const id = numbers[i++];
      if (id === 0) {
        results.push(undefined);
        continue;
      }
      const dtype = numbers[i++];
      const shape: number[] = [];
      for (let rank = numbers[i++]; rank > 0; rank--) shape.push(numbers[i++]);
      results.push(wrap(id, dtype, shape));
    }
    return results as Tensor[];
  }

  private add(value: Value): void {
    if (typeof value === 'number') this.pair(NUMBER, value);
    else if (value === undefined) this.pair(UNDEFINED, 0);
    else if (value === null) this.pair(NONE, 0);
    else if (typeof value === 'boolean') this.pair(BOOLEAN, Number(value));
    else if (typeof value === 'string') this.pair(TEXT, this.texts.push(value) - 1);
    else if (Array.isArray(value)) {
      this.pair(LIST, value.length);
      for (const item of value) this.add(item);
    } else {
      const earlier = this.place;
      const { id, place } = value as Tensor;
      if (earlier && earlier !== place) throw new Error('It was given both host and device tensors.');
      this.place = place;
      this.pair(TENSOR, id);
    }
  }

  private pair(tag: number, value: number): void {
    if (this.end === this.numbers.length) {
      const { numbers } = this;
      this.numbers = new Float64Array(2 * numbers.length);
      this.numbers.set(numbers);
    }
    this.numbers[this.end++] = tag;
    this.numbers[this.end++] = value;
  }
}
