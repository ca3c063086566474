// Which recording a name in a user's file stands for.

export class NameIndex {
  /** By each ending of a name, as in "1" and "1/ann" of ann/1: that name, or null if several end so. */
  private readonly byEnding = new Map<string, string | null>();

  constructor(names: Iterable<string>) {
    for (const name of names) {
      let ending = '';
      for (const part of partsOf(name)) {
        ending += `${part}/`;
        this.byEnding.set(ending, this.byEnding.has(ending) ? null : name);
      }
    }
  }

  /**
   * Finds the name of each of these recordings. A name goes only to those that share most of it, so that where ann/1 is
   * aligned and bo/1 is not, bo/1 gets nothing.
   */
  namesAmong(paths: Iterable<string>): (path: string) => string | undefined {
    const most = new Map<string, number>();
    for (const path of paths) {
      const found = this.match(path);
      if (found) most.set(found.name, Math.max(found.shared, most.get(found.name) ?? 0));
    }
    return (path) => {
      const found = this.match(path);
      return found && found.shared === most.get(found.name) ? found.name : undefined;
    };
  }

  /** The name that shares most folders with a recording's path, with or without its extension. A tie is none. */
  private match(path: string): { name: string; shared: number } | undefined {
    const [file, ...folders] = partsOf(path);
    let endings = [...new Set([file, file.replace(/\.[^.]*$/, '')])].map((name) => `${name}/`);
    let found: { name: string; shared: number } | undefined;
    for (let shared = 0; shared <= folders.length; shared++) {
      const names = endings.map((ending) => this.byEnding.get(ending)).filter((name) => name !== undefined);
      if (names.length === 0) break;
      found = names.length === 1 && names[0] !== null ? { name: names[0], shared } : undefined;
      endings = endings.map((ending) => `${ending}${folders[shared]}/`);
    }
    return found;
  }
}

/** From the file's name up to the outermost folder. */
function partsOf(path: string): string[] {
  return path.normalize('NFC').split(/[\\/]/).reverse();
}
