import type { EncoderConfig } from '../config.js';
import type { Block } from './block.js';
import { conformerBlock } from './conformer.js';
import type { BlockDescription } from './description.js';
import { leanConformerBlock } from './lean-conformer.js';
import { transformerBlock } from './transformer.js';

const BLOCKS = { transformer: transformerBlock, conformer: conformerBlock, 'lean-conformer': leanConformerBlock };
export const BLOCK_KINDS = Object.keys(BLOCKS);

export function blockOf(config: EncoderConfig): Block {
  const { block = { kind: 'transformer' } } = config;
  return (BLOCKS[block.kind] as (config: EncoderConfig, block: BlockDescription) => Block)(config, block);
}
