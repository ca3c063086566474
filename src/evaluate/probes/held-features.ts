// The features that probes work on: computed once for all of them, for as many layers at a time as memory holds.
import { allFinite } from '../../support/collections.js';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatBytes, formatDuration } from '../../support/format.js';
import { framesOf, secondsOf } from '../clips.js';
import { inGroups, type LayerSource } from '../layer-source.js';
import { digestOf, type Passage } from './passages.js';
import type { LayerFeatures } from './probe.js';

export class HeldFeatures {
  /** These two go by a passage's digest. */
  private readonly passages: Map<string, Passage>;
  private readonly held = new Map<string, Float32Array[]>();
  private readonly groups: number[][];

  constructor(
    readonly source: LayerSource,
    passages: readonly Passage[],
    bytes = process.availableMemory() / 2,
  ) {
    this.passages = new Map(passages.map((passage) => [passage.digest, passage]));
    const distinct = [...this.passages.values()];
    const layerBytes = 4 * source.width * framesOf(distinct);
    if (layerBytes > bytes) {
      throw new PretrainError(
        `One layer's features of ${formatDuration(secondsOf(distinct))} of audio take ${formatBytes(layerBytes)}, ` +
          'which is over half of the free memory. Lower --max-minutes.',
      );
    }
    this.groups = inGroups(source.layers, layerBytes, bytes);
  }

  /** Takes all the layers of a clip from a pass that is made anyway, before `eachLayer`. */
  offer(samples: Float32Array, layers: Float32Array[]): void {
    const digest = digestOf(samples);
    if (this.passages.has(digest)) this.held.set(digest, layers.slice(0, this.groups[0].length));
  }

  async *eachLayer(monitor: Monitor): AsyncGenerator<[layer: number, features: LayerFeatures]> {
    const { source, held } = this;
    for (const group of this.groups) {
      const lacking = [...this.passages.values()].filter(({ digest }) => !held.has(digest));
      for (const [i, { digest, read }] of lacking.entries()) {
        await stopIfAsked(monitor);
        held.set(digest, await source.encode(await read(), group));
        monitor.report({
          type: 'progress',
          task: 'Computing features',
          done: i + 1,
          total: lacking.length,
          unit: 'clips',
        });
      }
      for (const [i, layer] of group.entries()) {
        if (![...held.values()].every((layers) => allFinite(layers[i]))) {
          throw new PretrainError(`Layer ${layer} gives NaN or infinite features. Use another checkpoint.`);
        }
        yield [layer, { width: source.width, of: ({ digest }) => (held.get(digest) as Float32Array[])[i] }];
      }
      held.clear();
    }
  }
}
