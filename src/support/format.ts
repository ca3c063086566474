// Quantities as people read them.

export function formatCount(count: number, noun?: string): string {
  const digits = Math.round(count).toLocaleString('en-US');
  return noun ? `${digits} ${count === 1 ? noun : noun.replace(/(s|ch)$/, '$1e').concat('s')}` : digits;
}

export function formatDuration(seconds: number): string {
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 3600) return `${(seconds / 60).toFixed(seconds < 600 ? 1 : 0)} min`;
  return seconds < 72 * 3600 ? `${(seconds / 3600).toFixed(1)} h` : `${(seconds / 86_400).toFixed(1)} days`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  const value = bytes / 1000 ** power;
  return `${value.toFixed(power > 0 && value < 100 ? 1 : 0)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

export function formatPercent(share: number): string {
  return `${(100 * share).toFixed(1)}%`;
}

/** A word of a command that may be pasted into a shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** [[hours:]minutes:]seconds, with a point or a comma, as seconds. */
export function parseClock(time: string): number {
  return time.split(':').reduce((sum, part) => 60 * sum + Number(part.replace(',', '.')), 0);
}

/** The first few of a list. */
export function formatSome(items: readonly unknown[], most: number): string {
  return items.slice(0, most).join(', ') + (items.length > most ? ', …' : '');
}
