/** The classes of a CTC head, and the rules that turn a transcript into them. It is stored with the model. */
export interface Vocabulary {
  /** By id. Id 0 is the blank. */
  tokens: string[];
  /** The token that stands for a space. */
  wordSeparator: string;
  /** Tokens such as <unk>, which are never printed. */
  special?: string[];
  letterCase: 'upper' | 'lower' | 'keep';
  punctuation: 'remove' | 'keep';
}
