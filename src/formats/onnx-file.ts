// Writes an ONNX model with one weight in memory at a time.
import { basename } from 'node:path';
import { create, toBinary } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import * as onnx from 'onnx-buf';
import { writeAtomically } from '../support/files.js';
import { packageVersion } from '../support/package.js';
import { elementCount } from '../support/shapes.js';
import { bytesOf } from './tensor-file.js';

/** The first with LayerNormalization, and old enough for every maintained runtime. */
const OPSET = 17;
const IR_VERSION = 8;

/** Protocol Buffers stop at 2 GiB. This leaves room for the graph. */
const MAX_INLINE_BYTES = 2_000_000_000;
/** Smaller tensors always stay in the file: shape inference has to read some of them. */
const MIN_EXTERNAL_BYTES = 1024;
/** A runtime can map external weights that start on a page. */
const PAGE_BYTES = 4096;

const FIELD = { graph: 7, initializer: 5, rawData: 9 };

const { FLOAT, FLOAT16, INT64, INT8, UINT8 } = onnx.TensorProto_DataType;
export const ELEMENT_TYPES = { float32: FLOAT, float16: FLOAT16, int64: INT64, int8: INT8, uint8: UINT8 };
export type ElementType = keyof typeof ELEMENT_TYPES;
const ELEMENT_BYTES: Record<ElementType, number> = { float32: 4, float16: 2, int64: 8, int8: 1, uint8: 1 };

/** Numbers are integers, unless they are marked as floats. */
export type Attribute = number | readonly number[] | { float: number };

export interface OnnxNode {
  op: string;
  inputs: readonly string[];
  output: string;
  attributes: Record<string, Attribute>;
}

export interface OnnxConstant {
  name: string;
  type: ElementType;
  shape: readonly number[];
  read(): ArrayBufferView;
}

export interface OnnxPort {
  name: string;
  type: ElementType;
  /** An axis with a name is dynamic. */
  axes: readonly (string | number)[];
}

export interface OnnxGraph {
  inputs: readonly OnnxPort[];
  outputs: readonly OnnxPort[];
  nodes: readonly OnnxNode[];
  constants: readonly OnnxConstant[];
}

/** Where the weights of a model past 2 GB lie. It is the name that transformers.js looks for. */
export function externalDataPath(path: string): string {
  return `${path}_data`;
}

export function writeOnnx(
  path: string,
  graph: OnnxGraph,
  metadata: Record<string, string>,
  maxInlineBytes = MAX_INLINE_BYTES,
): void {
  const isLarge = graph.constants.reduce((sum, constant) => sum + sizeOf(constant), 0) > maxInlineBytes;
  const external = isLarge ? graph.constants.filter((constant) => sizeOf(constant) >= MIN_EXTERNAL_BYTES) : [];
  const inline = graph.constants.filter((constant) => !external.includes(constant));
  const structure = encodeGraph(graph, isLarge ? writeExternalData(externalDataPath(path), external) : []);

  // A message is its fields one after another. So each weight's bytes can follow a lead-in that is encoded alone.
  const leadIns = inline.map((constant) => {
    const head = [toBinary(onnx.TensorProtoSchema, tensorOf(constant)), fieldStart(FIELD.rawData, sizeOf(constant))];
    const length = Buffer.concat(head).length + sizeOf(constant);
    return Buffer.concat([fieldStart(FIELD.initializer, length), ...head]);
  });
  const graphBytes = inline.reduce((sum, constant, i) => sum + leadIns[i].length + sizeOf(constant), structure.length);
  const model = create(onnx.ModelProtoSchema, {
    irVersion: BigInt(IR_VERSION),
    opsetImport: [{ domain: '', version: BigInt(OPSET) }],
    producerName: 'hubert-pretrain',
    producerVersion: packageVersion(),
    metadataProps: entriesOf(metadata),
  });
  writeAtomically(path, (write) => {
    write(Buffer.concat([toBinary(onnx.ModelProtoSchema, model), fieldStart(FIELD.graph, graphBytes), structure]));
    for (const [i, constant] of inline.entries()) {
      write(leadIns[i]);
      write(bytesOf(constant.read()));
    }
  });
}

function writeExternalData(path: string, constants: readonly OnnxConstant[]): onnx.TensorProto[] {
  const tensors: onnx.TensorProto[] = [];
  writeAtomically(path, (write) => {
    let offset = 0;
    for (const constant of constants) {
      const length = sizeOf(constant);
      const padding = (PAGE_BYTES - (length % PAGE_BYTES)) % PAGE_BYTES;
      write(bytesOf(constant.read()));
      write(new Uint8Array(padding));
      tensors.push(tensorOf(constant, { location: basename(path), offset: `${offset}`, length: `${length}` }));
      offset += length + padding;
    }
  });
  return tensors;
}

function encodeGraph({ inputs, outputs, nodes }: OnnxGraph, initializer: onnx.TensorProto[]): Uint8Array {
  const node = nodes.map(({ op, inputs, output, attributes }) => ({
    opType: op,
    name: `/${output}`,
    input: [...inputs],
    output: [output],
    attribute: Object.entries(attributes).map(attributeOf),
  }));
  const graph = { name: 'hubert', node, initializer, input: inputs.map(portOf), output: outputs.map(portOf) };
  return toBinary(onnx.GraphProtoSchema, create(onnx.GraphProtoSchema, graph));
}

function attributeOf([name, value]: [string, Attribute]): onnx.AttributeProto {
  const { INT, INTS, FLOAT } = onnx.AttributeProto_AttributeType;
  if (typeof value === 'number') return create(onnx.AttributeProtoSchema, { name, type: INT, i: BigInt(value) });
  if ('float' in value) return create(onnx.AttributeProtoSchema, { name, type: FLOAT, f: value.float });
  return create(onnx.AttributeProtoSchema, { name, type: INTS, ints: value.map(BigInt) });
}

function portOf({ name, type, axes }: OnnxPort): onnx.ValueInfoProto {
  const dim = axes.map((axis) => ({
    value:
      typeof axis === 'string'
        ? { case: 'dimParam' as const, value: axis }
        : { case: 'dimValue' as const, value: BigInt(axis) },
  }));
  const tensorType = { elemType: ELEMENT_TYPES[type], shape: { dim } };
  return create(onnx.ValueInfoProtoSchema, { name, type: { value: { case: 'tensorType', value: tensorType } } });
}

function tensorOf({ name, type, shape }: OnnxConstant, place?: Record<string, string>): onnx.TensorProto {
  const external = place && { dataLocation: onnx.TensorProto_DataLocation.EXTERNAL, externalData: entriesOf(place) };
  return create(onnx.TensorProtoSchema, { name, dataType: ELEMENT_TYPES[type], dims: shape.map(BigInt), ...external });
}

function entriesOf(record: Record<string, string>): { key: string; value: string }[] {
  return Object.entries(record).map(([key, value]) => ({ key, value }));
}

function sizeOf({ type, shape }: OnnxConstant): number {
  return ELEMENT_BYTES[type] * elementCount(shape);
}

function fieldStart(field: number, length: number): Uint8Array {
  return new BinaryWriter().tag(field, WireType.LengthDelimited).uint32(length).finish();
}
