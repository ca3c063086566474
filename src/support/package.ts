import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** A path in the installed package. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../../${relative}`, import.meta.url));
}

/** The file that a thread or a child process loads for a module of src/. scripts/bundle.js lists those that have one. */
export function bundledPath(module: string): string {
  return packagePath(`dist/bundle/${module.replaceAll('/', '-')}.js`);
}

export function packageVersion(): string {
  return JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version;
}
