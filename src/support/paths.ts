// Paths that no shell has expanded: those of a config file, a table, a Dockerfile's ENV or --flag=~/path.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, relative, resolve, sep } from 'node:path';

const HOME = /^~(?=$|[/\\])/;

/** A leading ~ is the home folder, unless `folder` really holds the path as it is written. */
export function expandHome(path: string, folder = '.'): string {
  return HOME.test(path) && !existsSync(resolve(folder, path)) ? homedir() + path.slice(1) : path;
}

/** The path in an environment variable, with ~ and other variables expanded. Undefined if it is unset or empty. */
export function pathIn(variable: string): string | undefined {
  return (
    process.env[variable]
      ?.replace(HOME, () => homedir())
      .replace(/\$(?:(\w+)|\{(\w+)\})/g, (written, bare, braced) => process.env[bare ?? braced] ?? written) || undefined
  );
}

/** Where the user's programs keep their caches. */
export function cacheHome(): string {
  return pathIn('XDG_CACHE_HOME') ?? resolve(homedir(), '.cache');
}

export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== '..' && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}
