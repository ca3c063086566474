import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/support/package.js';

/** A folder may import only from those after it. */
const ORDER =
  'cli index.ts library pipeline settings train export evaluate labels checkpoints runtime decode loss data model audio engine formats support';

const imports = readdirSync(packagePath('src'), { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) =>
    [...readFileSync(packagePath(`src/${file}`), 'utf8').matchAll(/(?:from |import\(|require\()'([^']+)'/g)].map(
      ([, name]) => ({
        file,
        target: name.startsWith('.') ? join(dirname(file), name) : undefined,
        name,
      }),
    ),
  );

test('imports point one way', () => {
  const level = (path) => ORDER.split(' ').indexOf(path.split('/')[0]);
  expect(imports.length).toBeGreaterThan(500);
  expect(imports.filter(({ file, target }) => level(file) < 0 || (target && level(target) < level(file)))).toEqual([]);
});

test('no two files import each other, even for types', () => {
  const edges = imports.flatMap(({ file, target }) => (target ? [[file, target.replace(/\.js$/, '.ts')]] : []));
  const known = new Set(edges.map(String));
  expect(known).toContain('model/blocks/index.ts,model/config.ts');
  expect(edges.filter(([file, target]) => known.has(`${target},${file}`))).toEqual([]);
});

test('nothing outside src/engine knows which engine runs', () => {
  const outside = imports.filter(({ file }) => !file.startsWith('engine/'));
  const knowing = outside.filter(
    ({ target, name }) => /^engine\/(torch|tfjs)\//.test(target ?? '') || name.startsWith('@tensorflow'),
  );
  expect(knowing).toEqual([]);
});

test('every dependency is used, and all that a user installs have permissive licences', () => {
  const { dependencies } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  const headers = ['node-addon-api', 'node-api-headers'];
  const isUsed = (dependency) =>
    headers.includes(dependency) || imports.some(({ name }) => name.startsWith(dependency));
  expect(Object.keys(dependencies).filter((dependency) => !isUsed(dependency))).toEqual([]);

  const { packages } = JSON.parse(readFileSync(packagePath('package-lock.json'), 'utf8'));
  // It names its licence in an older field, which the lock file leaves out.
  packages['node_modules/async'].license = JSON.parse(
    readFileSync(packagePath('node_modules/async/package.json'), 'utf8'),
  ).licenses[0].type;
  const permissive = /^(MIT|ISC|Apache-2.0|BSD-[23]-Clause|BlueOak-1.0.0|0BSD|CC0-1.0)$/;
  const others = Object.entries(packages).filter(
    ([, { dev, license }]) =>
      !dev &&
      !`${license}`
        .replace(/[()]/g, '')
        .split(/ (?:AND|OR) /)
        .every((name) => permissive.test(name)),
  );
  expect(others.map(([path, { license }]) => `${path}: ${license}`)).toEqual([]);
});
