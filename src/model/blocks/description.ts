/** What a checkpoint says of its layers, unless they are HuBERT's. */
export type BlockDescription = TransformerBlock | ConformerBlock | LeanConformerBlock;

export interface TransformerBlock {
  kind: 'transformer';
  /** The inner width of a small feed-forward network after each pre-norm layer. */
  adapterWidth?: number;
}

export interface ConformerBlock {
  kind: 'conformer';
  /** Of the depthwise convolution. */
  kernel: number;
}

export interface LeanConformerBlock {
  kind: 'lean-conformer';
  /** Of the depthwise convolution, which is centred. */
  kernel: number;
}
