// Paths as users and disks give them.

import { isUtf8 } from 'node:buffer';
import { existsSync, type Stats, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, relative, resolve, sep } from 'node:path';
import { unless } from './errors.js';

/** No shell has expanded it in a config file, a table, a Dockerfile's ENV or --flag=~/path. */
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

// A name that is not UTF-8 keeps each of its high bytes as a lone surrogate, as in Python, so that no file is lost.
const RAW_BYTE = /([\udc80-\udcff])/u;

export function nameFromBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return String.fromCharCode(...Array.from(bytes, (byte) => (byte < 0x80 ? byte : 0xdc00 + byte)));
}

/** The form of a path that `fs` takes. */
export function systemPath(path: string): string | Buffer {
  if (!RAW_BYTE.test(path)) return path;
  const parts = path.split(RAW_BYTE);
  return Buffer.concat(parts.map((part, i) => (i % 2 ? Buffer.of(part.charCodeAt(0) & 0xff) : Buffer.from(part))));
}

/** Undefined for what cannot be reached. Whoever reads it will say why. */
export function statOf(path: string): Stats | undefined {
  return unless(Error, () => statSync(systemPath(path)));
}

/** Changes when the file does. */
export function stampOf(path: string): string {
  const stats = statOf(path);
  return stats ? `${stats.size} ${stats.mtimeMs}` : '';
}

/** The same for a file, whichever names and links lead to it. */
export function identityOf(path: string): string | undefined {
  const stats = unless(Error, () => statSync(systemPath(path), { bigint: true }));
  return stats && `${stats.dev}:${stats.ino}`;
}
