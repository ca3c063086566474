// Logits, losses and the scalars made of them, all in float32.
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

/** at::Reduction */
const SUM = 2;

export function cosineLogits(graph: Graph, input: TorchTensor, table: TorchTensor, temperature: number): TorchTensor {
  const { aten, tape, kernels } = graph;
  const [x, embeddings] = [kernels.unitRows(input, 1), kernels.unitRows(table, temperature)];
  const logits = kernels.product(x, aten.op('t', embeddings));
  return tape.record(logits, [x, embeddings], [x, embeddings], (gradient, [wantsInput, wantsTable]) => [
    wantsInput ? kernels.product(gradient, embeddings) : undefined,
    wantsTable ? kernels.product(aten.op('t', gradient), x) : undefined,
  ]);
}

export function crossEntropy(graph: Graph, input: TorchTensor, labels: Int32Array): TorchTensor {
  const targets = graph.indices(labels);
  return graph.withAutograd([input], (logits) =>
    graph.aten.op('cross_entropy_loss', graph.float(logits), targets, { reduction: SUM }),
  );
}

export function countCorrect(graph: Graph, logits: TorchTensor, labels: Int32Array): TorchTensor {
  const { aten } = graph;
  const targets = aten.op('unsqueeze', graph.indices(labels), 1);
  const rivals = aten.op('amax', aten.op('scatter.value', logits, 1, targets, Number.NEGATIVE_INFINITY), [1], true);
  return aten.op('sum', aten.op('gt.Tensor', aten.op('gather', logits, 1, targets), rivals), { dtype: DType.fp32 });
}

export function ctcLoss(
  graph: Graph,
  input: TorchTensor,
  frames: readonly number[],
  targets: readonly Int32Array[],
): TorchTensor {
  const { aten } = graph;
  const joined = graph.indices(Int32Array.from(targets.flatMap((target) => [...target])));
  const lengths = targets.map((target) => target.length);
  return graph.withAutograd([input], (logits) => {
    const logProbabilities = aten.op('transpose.int', aten.op('log_softmax.int', logits, 2, DType.fp32), 0, 1);
    return aten.op('ctc_loss.IntList', logProbabilities, joined, frames, lengths, {
      reduction: SUM,
      zero_infinity: true,
    });
  });
}

export function sumOfSquares(graph: Graph, x: TorchTensor): TorchTensor {
  const { aten, tape, kernels } = graph;
  // By columns first: ATen cuts one long sum among its threads, which would then bear on the rounding.
  const squares = aten.op('atleast_2d', aten.op('square', graph.float(x)));
  return tape.record(aten.op('sum', kernels.sumRows(squares)), [x], [x], (gradient) => [
    aten.op('mul.Tensor', graph.float(x), aten.op('mul.Scalar', gradient, 2)),
  ]);
}

export function weightedSum({ aten, tape }: Graph, all: readonly (readonly [number, TorchTensor])[]): TorchTensor {
  const terms = all.filter(([weight]) => weight !== 0);
  const sum = aten.create('zeros', [], DType.fp32);
  for (const [weight, scalar] of terms) aten.op('add_.Tensor', sum, scalar, { alpha: weight });
  const scalars = terms.map(([, scalar]) => scalar);
  return tape.record(sum, scalars, [], (gradient) => terms.map(([weight]) => aten.op('mul.Scalar', gradient, weight)));
}
