// An ONNX graph under construction. Values are known by their names.
import type { Attribute, OnnxConstant, OnnxGraph, OnnxNode, OnnxPort } from '../../formats/onnx-file.js';
import type { LazyTensor } from '../../formats/tensor-file.js';

export class GraphBuilder {
  private readonly inputs: OnnxPort[] = [];
  private readonly outputs: OnnxPort[] = [];
  /** By what they compute, so that what is asked for twice is computed once. */
  private readonly nodes = new Map<string, OnnxNode>();
  private readonly constants = new Map<string, OnnxConstant>();

  input(port: OnnxPort): string {
    this.inputs.push(port);
    return port.name;
  }

  output(port: OnnxPort, value: string): void {
    this.outputs.push(port);
    this.nodes.set(port.name, { op: 'Identity', inputs: [value], output: port.name, attributes: {} });
  }

  op(op: string, inputs: readonly string[], attributes: Record<string, Attribute> = {}): string {
    const key = JSON.stringify([op, inputs, attributes]);
    const node = this.nodes.get(key) ?? { op, inputs, output: `${op}_${this.nodes.size}`, attributes };
    this.nodes.set(key, node);
    return node.output;
  }

  constant(constant: OnnxConstant): string {
    this.constants.set(constant.name, constant);
    return constant.name;
  }

  weight({ name, shape, read }: LazyTensor): string {
    return this.constant({ name, type: 'float32', shape, read });
  }

  float(value: number): string {
    return this.weight({ name: `float_${value}`, shape: [], read: () => Float32Array.of(value) });
  }

  /** A scalar, or a vector. */
  int(value: number | readonly number[]): string {
    const [values, shape] = typeof value === 'number' ? [[value], []] : [value, [value.length]];
    const name = `${shape.length > 0 ? 'ints' : 'int'}_${values.join('_')}`;
    return this.constant({ name, type: 'int64', shape, read: () => BigInt64Array.from(values, BigInt) });
  }

  /** The graph, without whatever no output needs. */
  finish(): OnnxGraph {
    const needed = new Set(this.outputs.map(({ name }) => name));
    const nodes = [...this.nodes.values()];
    for (const { inputs, output } of nodes.toReversed()) {
      if (needed.has(output)) for (const input of inputs) needed.add(input);
    }
    return {
      inputs: this.inputs,
      outputs: this.outputs,
      nodes: nodes.filter(({ output }) => needed.has(output)),
      constants: [...this.constants.values()].filter(({ name }) => needed.has(name)),
    };
  }
}
