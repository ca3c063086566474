// Products in 8-bit integers. Weights have a scale for each output channel, and activations one for each frame, found
// as the graph runs. So no calibration is needed, a loud frame costs the others no precision, and no row of a batch
// depends on another or on its padding.
import type { GraphBuilder } from '../engine/onnx/graph.js';
import { ELEMENT_TYPES, type OnnxConstant, type OnnxNode } from '../formats/onnx-file.js';
import { elementCount } from '../support/shapes.js';

const LARGEST = 127;
/** Activations are unsigned, around this zero: processors multiply unsigned by signed bytes fastest. */
const ZERO: OnnxConstant = { name: 'int8_zero', type: 'uint8', shape: [], read: () => Uint8Array.of(128) };
/** Keeps a frame of zeros from being divided by 0. */
const SMALLEST_PEAK = 1e-20;
const TO_FLOAT = { to: ELEMENT_TYPES.float32 };

export function inIntegers(graph: GraphBuilder, node: OnnxNode, weight: OnnxConstant, gain?: OnnxConstant): string {
  if (node.op === 'Conv') return convolution(graph, node, weight);
  const [x, matrix] = gain ? balanced(graph, node.inputs[0], weight, gain) : [node.inputs[0], weight];
  return product(graph, x, rounded(graph, matrix));
}

/**
 * Trained layer norms give a few channels many times the usual gain, and those would set every frame's scale. So that
 * excess is taken out of x, and put into the matrix's rows.
 */
function balanced(graph: GraphBuilder, x: string, matrix: OnnxConstant, gain: OnnxConstant): [string, OnnxConstant] {
  const gains = (gain.read() as Float32Array).map(Math.abs);
  const median = gains.toSorted()[gains.length >> 1] || 1;
  const excess = gains.map((value) => Math.max(1, value / median));
  const read = (): Float32Array => {
    const [values, [, outputs]] = [matrix.read() as Float32Array, matrix.shape];
    for (const [row, factor] of excess.entries()) for (let o = 0; o < outputs; o++) values[row * outputs + o] *= factor;
    return values;
  };
  const divisor = graph.weight({ name: `${gain.name}.excess`, shape: gain.shape, read: () => excess });
  return [graph.op('Div', [x, divisor]), { ...matrix, read }];
}

function convolution(graph: GraphBuilder, { op, inputs, attributes }: OnnxNode, weight: OnnxConstant): string {
  const [x, , bias] = inputs;
  const [outputs, channels, taps] = weight.shape;
  const kernel = rounded(graph, asMatrix(weight));
  if ('group' in attributes || 'pads' in attributes) {
    // This is no plain product of windows, so it is only stored in bytes. A runtime widens it as it loads the file.
    const matrix = graph.op('Mul', [graph.op('Cast', [kernel.bytes], TO_FLOAT), kernel.scales]);
    const reversed = graph.op('Reshape', [matrix, graph.int([taps, channels, outputs])]);
    return graph.op(op, inputs.with(1, graph.op('Transpose', [reversed], { perm: [2, 1, 0] })), attributes);
  }
  // A runtime cancels the transposes between one convolution and the next.
  const swapAxes = (value: string): string => graph.op('Transpose', [value], { perm: [0, 2, 1] });
  const [stride] = attributes.strides as number[];
  const sums = product(graph, windowsOf(graph, swapAxes(x), taps, stride), kernel);
  return swapAxes(bias ? graph.op('Add', [sums, bias]) : sums);
}

/** [B, T, channels] → [B, T′, taps, channels] */
function windowsOf(graph: GraphBuilder, x: string, taps: number, stride: number): string {
  const end = graph.op('Sub', [graph.op('Gather', [graph.op('Shape', [x]), graph.int(1)]), graph.int(taps - 1)]);
  const starts = graph.op('Unsqueeze', [graph.op('Range', [graph.int(0), end, graph.int(stride)]), graph.int([1])]);
  return graph.op('Gather', [x, graph.op('Add', [starts, graph.int([...Array(taps).keys()])])], { axis: 1 });
}

/** [B, T, …] → [B, T, out] */
function product(graph: GraphBuilder, x: string, { bytes, scales, outputs }: Rounded): string {
  const rows = graph.op('Flatten', [x], { axis: 2 }); // [B·T, in]
  const [highest, lowest] = ['ReduceMax', 'ReduceMin'].map((op) => graph.op(op, [rows], { axes: [1], keepdims: 0 }));
  const peaks = graph.op('Max', [highest, graph.op('Neg', [lowest]), graph.float(SMALLEST_PEAK)]);
  const steps = graph.op('Div', [peaks, graph.float(LARGEST)]); // [B·T]
  const zero = graph.constant(ZERO);
  const zeros = graph.op('Expand', [zero, graph.op('Shape', [steps])]);
  const integers = graph.op('QuantizeLinear', [rows, steps, zeros], { axis: 0 });
  const sums = graph.op('Cast', [graph.op('MatMulInteger', [integers, bytes, zero])], TO_FLOAT);
  const scaled = graph.op('Mul', [graph.op('Mul', [sums, scales]), graph.op('Unsqueeze', [steps, graph.int([1])])]);
  const shape = graph.op('Concat', [graph.op('Shape', [x], { end: 2 }), graph.int([outputs])], { axis: 0 });
  return graph.op('Reshape', [scaled, shape]);
}

/** A kernel [out, channels, taps] → [taps · channels, out] */
function asMatrix(kernel: OnnxConstant): OnnxConstant {
  const [outputs, channels, taps] = kernel.shape;
  const read = (): Float32Array => {
    const [values, matrix] = [kernel.read() as Float32Array, new Float32Array(elementCount(kernel.shape))];
    for (let o = 0, i = 0; o < outputs; o++)
      for (let c = 0; c < channels; c++)
        for (let tap = 0; tap < taps; tap++) matrix[(tap * channels + c) * outputs + o] = values[i++];
    return matrix;
  };
  return { ...kernel, shape: [taps * channels, outputs], read };
}

interface Rounded {
  /** [in, out] */
  bytes: string;
  /** [out] */
  scales: string;
  outputs: number;
}

function rounded(graph: GraphBuilder, matrix: OnnxConstant): Rounded {
  const [, outputs] = matrix.shape;
  let known: Float32Array | undefined;
  const readBytes = (): Int8Array => {
    const values = matrix.read() as Float32Array;
    known = scalesOf(values, outputs);
    const bytes = new Int8Array(values.length);
    for (let row = 0; row < values.length; row += outputs)
      for (let o = 0; o < outputs; o++) bytes[row + o] = Math.round(values[row + o] / known[o]);
    return bytes;
  };
  const readScales = (): Float32Array => known ?? scalesOf(matrix.read() as Float32Array, outputs);
  return {
    bytes: graph.constant({ ...matrix, name: `${matrix.name}.int8`, type: 'int8', read: readBytes }),
    scales: graph.weight({ name: `${matrix.name}.scales`, shape: [outputs], read: readScales }),
    outputs,
  };
}

/** x86 without VNNI adds the products of each pair of inputs in 16 bits, so the pair's sum must fit in a byte too. */
function scalesOf(values: Float32Array, outputs: number): Float32Array {
  const peaks = new Float32Array(outputs);
  for (let row = 0; row < values.length; row += 2 * outputs) {
    for (let o = 0; o < outputs; o++) {
      const [first, second] = [values[row + o], values[row + outputs + o] ?? 0];
      peaks[o] = Math.max(peaks[o], Math.abs(first), Math.abs(second), Math.abs(first + second));
    }
  }
  return peaks.map((peak) => peak / LARGEST);
}
