import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** A path in the installed package. Threads and child processes start from `packagePath('dist/…')`. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../../${relative}`, import.meta.url));
}

export function packageVersion(): string {
  return JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version;
}
