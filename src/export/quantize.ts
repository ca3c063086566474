// Smaller ONNX files, by a pass over the recorded graph. Only standard operators are used.
import { Float16Array } from '@petamoriken/float16';
import { GraphBuilder } from '../engine/onnx/graph.js';
import { ELEMENT_TYPES, type OnnxConstant, type OnnxGraph, type OnnxNode } from '../formats/onnx-file.js';
import { ENCODER_PREFIX } from '../model/encoder.js';
import type { Quantization } from '../runtime/model-info.js';
import { inIntegers } from './int8.js';

/**
 * Adds what computes a MatMul or a Conv from a smaller form of its weight, and gives the result's name. `gain` is that
 * of the layer norm which made the product's input, if one did.
 */
type Rewrite = (graph: GraphBuilder, product: OnnxNode, weight: OnnxConstant, gain?: OnnxConstant) => string;

const REWRITES: Record<Quantization, Rewrite> = { int8: inIntegers, fp16: storedInHalves };

export function quantized({ inputs, outputs, nodes, constants }: OnnxGraph, kind: Quantization): OnnxGraph {
  const graph = new GraphBuilder();
  const weights = new Map(constants.map((constant) => [graph.constant(constant), constant]));
  const norms = nodes.filter(({ op }) => op === 'LayerNormalization');
  const gains = new Map(norms.map(({ inputs, output }) => [output, weights.get(inputs[1])]));
  const renamed = new Map<string, string>();
  for (const port of inputs) graph.input(port);
  for (const original of nodes) {
    const node = { ...original, inputs: original.inputs.map((name) => renamed.get(name) ?? name) };
    const port = outputs.find(({ name }) => name === node.output);
    const [weight, gain] = [weights.get(node.inputs[1]), gains.get(original.inputs[0])];
    if (port) graph.output(port, node.inputs[0]);
    else if (weight && isLearnedProduct(node, weight))
      renamed.set(node.output, REWRITES[kind](graph, node, weight, gain));
    else renamed.set(node.output, graph.op(node.op, node.inputs, node.attributes));
  }
  return graph.finish();
}

/**
 * The encoder's matrices and kernels, which are nearly all of its size. What is small or delicate stays float32:
 * whatever reads the waveform, a spectrum's fixed bases, norms, biases, the head and the centroids.
 */
function isLearnedProduct({ op }: OnnxNode, { name, shape }: OnnxConstant): boolean {
  return name.startsWith(ENCODER_PREFIX) && (op === 'MatMul' || (op === 'Conv' && shape[1] > 1));
}

/** A runtime widens the weight once, as it loads the file, so it needs no 16-bit arithmetic. */
function storedInHalves(graph: GraphBuilder, { op, inputs, attributes }: OnnxNode, weight: OnnxConstant): string {
  const read = (): Uint16Array => new Uint16Array(new Float16Array(weight.read() as Float32Array).buffer);
  const halves = graph.constant({ ...weight, name: `${weight.name}.fp16`, type: 'float16', read });
  return graph.op(op, inputs.with(1, graph.op('Cast', [halves], { to: ELEMENT_TYPES.float32 })), attributes);
}
