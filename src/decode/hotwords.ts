// Words and phrases that a search favours. A match earns its bonus a character at a time, which keeps it in the
// beam, and gives it all back if it breaks off.

export interface Hotword {
  /** With one space between words and one at each end, so that only whole words match. */
  pattern: string;
  bonus: number;
}

/** The longest end of a text that begins some hotword. */
export class Match {
  /** What it has earned so far. */
  readonly advance: number;
  /** The bonus of the hotword that ends here, which is kept. */
  readonly earned: number;
  private readonly following = new Map<string, Match>();

  constructor(
    private readonly hotwords: readonly Hotword[],
    private readonly text = ' ',
    private readonly all = new Map<string, Match>(),
  ) {
    all.set(text, this);
    [this.advance, this.earned] = [0, 0];
    for (const { pattern, bonus } of hotwords) {
      if (text.endsWith(pattern)) this.earned = Math.max(this.earned, bonus);
      if (text.length > 1 && text !== pattern && pattern.startsWith(text)) {
        this.advance = Math.max(this.advance, (bonus * (text.length - 1)) / (pattern.length - 1));
      }
    }
  }

  with(character: string): Match {
    let match = this.following.get(character);
    if (match) return match;
    let text = this.text + character;
    while (text && !this.hotwords.some(({ pattern }) => pattern.startsWith(text))) text = text.slice(1);
    match = this.all.get(text) ?? new Match(this.hotwords, text, this.all);
    this.following.set(character, match);
    return match;
  }
}
