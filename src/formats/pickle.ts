// Python's pickle, protocols 2 to 5, read as data alone. Where Python would import a name or call it, this writes
// down that it would have. No file can make it run anything, since it has no means to.

/** A class or function that the file names, such as "collections.OrderedDict". */
export class Global {
  constructor(readonly name: string) {}
}

/** The result of a call that was never made, with whatever the file went on to put into it. */
export class Call {
  state: unknown;
  readonly entries = new Map<unknown, unknown>();
  readonly items: unknown[] = [];

  constructor(
    readonly name: string,
    readonly args: unknown[],
  ) {}
}

/** A reference to something stored outside the pickle. */
export class Persistent {
  constructor(readonly id: unknown) {}
}

export class PickleError extends Error {}

export interface Unpickled {
  /** Dictionaries are Maps; lists, tuples and sets are arrays; integers past 2⁵³ are rounded. */
  value: unknown;
  /** The position after the pickle's last byte. */
  end: number;
  /** Every class and function that it names. */
  names: Set<string>;
  persistent: Persistent[];
}

const STOP = 0x2e;

/** Sees each object once it has its state, and says how many of the following bytes are its data, not opcodes. */
export type AfterState = (object: Call, following: Buffer) => number;

export function unpickle(bytes: Buffer, start = 0, afterState?: AfterState): Unpickled {
  const machine = new Machine(bytes, start, afterState);
  for (let opcode = machine.uint(1); opcode !== STOP; opcode = machine.uint(1)) {
    const operation = OPERATIONS.get(opcode);
    if (!operation) throw new PickleError(`has the unknown opcode ${opcode} at byte ${machine.position - 1}`);
    operation(machine);
  }
  return { value: machine.pop(), end: machine.position, names: machine.names, persistent: machine.persistent };
}

class Machine {
  readonly names = new Set<string>();
  readonly persistent: Persistent[] = [];
  readonly memo = new Map<number, unknown>();
  private stack: unknown[] = [];
  private readonly marked: unknown[][] = [];

  constructor(
    private readonly bytes: Buffer,
    public position: number,
    private readonly afterState?: AfterState,
  ) {}

  take(length: number): Buffer {
    if (!(length >= 0 && this.position + length <= this.bytes.length)) throw new PickleError('ends early');
    this.position += length;
    return this.bytes.subarray(this.position - length, this.position);
  }

  uint(width: 1 | 2 | 4 | 8): number {
    const bytes = this.take(width);
    return width === 8 ? Number(bytes.readBigUInt64LE()) : bytes.readUIntLE(0, width);
  }

  /** Bytes that follow their own count. */
  counted(width: 1 | 4 | 8): Buffer {
    return this.take(this.uint(width));
  }

  line(): string {
    const text = this.take(this.bytes.indexOf(0x0a, this.position) - this.position).toString();
    this.position++;
    return text;
  }

  push(value: unknown): void {
    this.stack.push(value);
  }

  top(): unknown {
    if (this.stack.length === 0) throw new PickleError('takes from an empty stack');
    return this.stack.at(-1);
  }

  pop(): unknown {
    this.top();
    return this.stack.pop();
  }

  popMany(count: number): unknown[] {
    return Array.from({ length: count }, () => this.pop()).reverse();
  }

  mark(): void {
    this.marked.push(this.stack);
    this.stack = [];
  }

  popMarked(): unknown[] {
    const [items, outer] = [this.stack, this.marked.pop()];
    if (!outer) throw new PickleError('closes a group that it never opened');
    this.stack = outer;
    return items;
  }

  recall(key: number): void {
    if (!this.memo.has(key)) throw new PickleError('refers to a value that it never stored');
    this.push(this.memo.get(key));
  }

  pushGlobal([module, name]: unknown[]): void {
    if (typeof module !== 'string' || typeof name !== 'string') throw new PickleError('has a name that is not text');
    this.names.add(`${module}.${name}`);
    this.push(new Global(`${module}.${name}`));
  }

  pushCall([callee, args]: unknown[]): void {
    if (!(callee instanceof Global || callee instanceof Call) || !Array.isArray(args)) {
      throw new PickleError('calls something that is not a function');
    }
    this.push(new Call(callee.name, args));
  }

  pushPersistent(id: unknown): void {
    this.persistent.push(new Persistent(id));
    this.push(this.persistent.at(-1));
  }

  append(items: unknown[]): void {
    const target = this.top();
    const list = target instanceof Call ? target.items : target;
    if (!Array.isArray(list)) throw new PickleError('appends to something that is not a list');
    for (const item of items) list.push(item);
  }

  setEntries(pairs: unknown[]): void {
    const target = this.top();
    const map = target instanceof Call ? target.entries : target;
    if (!(map instanceof Map)) throw new PickleError('sets a key in something that is not a dictionary');
    for (let i = 0; i + 1 < pairs.length; i += 2) map.set(pairs[i], pairs[i + 1]);
  }

  setState(state: unknown): void {
    const target = this.top();
    if (!(target instanceof Call)) throw new PickleError('gives state to something that is not an object');
    target.state = state;
    this.position += this.afterState?.(target, this.bytes.subarray(this.position)) ?? 0;
  }
}

/** Little-endian two's complement. */
function signedInteger(bytes: Buffer): number {
  const negative = (bytes.at(-1) ?? 0) >= 0x80;
  const magnitude = bytes.reduceRight((sum, byte) => sum * 256 + (negative ? 0xff - byte : byte), 0);
  return negative ? -magnitude - 1 : magnitude;
}

/** By opcode, each with the name that Python's pickletools gives it. */
const OPERATIONS = new Map<number, (m: Machine) => unknown>([
  [0x80, (m) => m.take(1)], // PROTO
  [0x95, (m) => m.take(8)], // FRAME
  [0x28, (m) => m.mark()], // MARK
  [0x30, (m) => m.pop()], // POP
  [0x31, (m) => m.popMarked()], // POP_MARK
  [0x32, (m) => m.push(m.top())], // DUP

  [0x71, (m) => m.memo.set(m.uint(1), m.top())], // BINPUT
  [0x72, (m) => m.memo.set(m.uint(4), m.top())], // LONG_BINPUT
  [0x94, (m) => m.memo.set(m.memo.size, m.top())], // MEMOIZE
  [0x68, (m) => m.recall(m.uint(1))], // BINGET
  [0x6a, (m) => m.recall(m.uint(4))], // LONG_BINGET

  [0x4e, (m) => m.push(null)], // NONE
  [0x88, (m) => m.push(true)], // NEWTRUE
  [0x89, (m) => m.push(false)], // NEWFALSE
  [0x4b, (m) => m.push(m.uint(1))], // BININT1
  [0x4d, (m) => m.push(m.uint(2))], // BININT2
  [0x4a, (m) => m.push(signedInteger(m.take(4)))], // BININT
  [0x8a, (m) => m.push(signedInteger(m.counted(1)))], // LONG1
  [0x8b, (m) => m.push(signedInteger(m.counted(4)))], // LONG4
  [0x47, (m) => m.push(m.take(8).readDoubleBE())], // BINFLOAT

  [0x8c, (m) => m.push(m.counted(1).toString())], // SHORT_BINUNICODE
  [0x58, (m) => m.push(m.counted(4).toString())], // BINUNICODE
  [0x8d, (m) => m.push(m.counted(8).toString())], // BINUNICODE8
  [0x55, (m) => m.push(m.counted(1).toString())], // SHORT_BINSTRING
  [0x54, (m) => m.push(m.counted(4).toString())], // BINSTRING
  [0x43, (m) => m.push(m.counted(1))], // SHORT_BINBYTES
  [0x42, (m) => m.push(m.counted(4))], // BINBYTES
  [0x8e, (m) => m.push(m.counted(8))], // BINBYTES8
  [0x96, (m) => m.push(m.counted(8))], // BYTEARRAY8

  [0x29, (m) => m.push([])], // EMPTY_TUPLE
  [0x85, (m) => m.push(m.popMany(1))], // TUPLE1
  [0x86, (m) => m.push(m.popMany(2))], // TUPLE2
  [0x87, (m) => m.push(m.popMany(3))], // TUPLE3
  [0x74, (m) => m.push(m.popMarked())], // TUPLE
  [0x5d, (m) => m.push([])], // EMPTY_LIST
  [0x61, (m) => m.append(m.popMany(1))], // APPEND
  [0x65, (m) => m.append(m.popMarked())], // APPENDS
  [0x8f, (m) => m.push([])], // EMPTY_SET
  [0x90, (m) => m.append(m.popMarked())], // ADDITEMS
  [0x91, (m) => m.push(m.popMarked())], // FROZENSET
  [0x7d, (m) => m.push(new Map())], // EMPTY_DICT
  [0x73, (m) => m.setEntries(m.popMany(2))], // SETITEM
  [0x75, (m) => m.setEntries(m.popMarked())], // SETITEMS

  [0x63, (m) => m.pushGlobal([m.line(), m.line()])], // GLOBAL
  [0x93, (m) => m.pushGlobal(m.popMany(2))], // STACK_GLOBAL
  [0x52, (m) => m.pushCall(m.popMany(2))], // REDUCE
  [0x81, (m) => m.pushCall(m.popMany(2))], // NEWOBJ
  [0x92, (m) => m.pushCall(m.popMany(3))], // NEWOBJ_EX
  [0x62, (m) => m.setState(m.pop())], // BUILD
  [0x51, (m) => m.pushPersistent(m.pop())], // BINPERSID
]);

/** What a dictionary, an OrderedDict, or an object's attributes hold. Empty for anything else. */
export function fieldsOf(value: unknown): ReadonlyMap<unknown, unknown> {
  if (value instanceof Map) return value;
  if (!(value instanceof Call)) return new Map();
  return value.entries.size === 0 && value.state instanceof Map ? value.state : value.entries;
}
