import { closeSync } from 'node:fs';
import { isatty } from 'node:tty';

/** At exit Node restores the terminal's settings, and aborts if the terminal has hung up. It skips a closed one. */
export function outliveTerminal(): void {
  const terminals = [0, 1, 2].filter(isatty);
  process.on('exit', () => {
    for (const descriptor of terminals) if (!isatty(descriptor)) closeSync(descriptor);
  });
}
