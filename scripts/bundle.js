// Joins the modules that tsc wrote into a few files in dist/bundle/, from which our processes and threads start. Node
// takes most of a second to load several hundred modules, and every command does so at least twice.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';

const FOLDER = 'dist/bundle';
const STARTS = [
  'cli/main',
  'pipeline/process/hang-up',
  'pipeline/process/computing-process',
  'data/decode-worker',
  'data/corpus/check-worker',
];

// A computing process is told its stage by name, as in compute('pipeline/export', …).
const stages = readdirSync('src', { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) => readFileSync(join('src', file), 'utf8').match(/(?<=')pipeline\/[\w/-]+(?=')/g) ?? []);

/** These are large, native or under the LGPL. The small packages that every command loads are taken in. */
const lazyPackagesStayOutside = {
  name: 'lazy-packages',
  resolveId: (name, _, { kind }) => (kind === 'dynamic-import' && !name.startsWith('.') ? false : null),
};

const { output } = await build({
  input: Object.fromEntries([...STARTS, ...stages].map((name) => [name.replaceAll('/', '-'), `dist/${name}.js`])),
  platform: 'node',
  plugins: [lazyPackagesStayOutside],
  // It is loaded only for a download.
  external: ['@huggingface/hub'],
  // All lie two folders deep, as `packagePath` expects. Names stay the same from one build to the next.
  output: { chunkFileNames: '[name].js', minifyInternalExports: false },
  write: false,
});

const modules = output.flatMap(({ moduleIds }) => moduleIds);
const packages = new Set(modules.flatMap((path) => path.match(/.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
const files = new Map(output.map(({ fileName, code }) => [fileName, code]));
files.set('LICENSES.txt', [...packages].sort().map(licenceOf).join('\n\n'));

// A job may be running from these files, so they are replaced whole, and only if they have changed.
mkdirSync(FOLDER, { recursive: true });
for (const [name, text] of files) {
  const path = join(FOLDER, name);
  if (existsSync(path) && readFileSync(path, 'utf8') === text) continue;
  writeFileSync(`${path}.${process.pid}`, text);
  renameSync(`${path}.${process.pid}`, path);
}
if (process.argv.includes('--prune')) {
  for (const name of readdirSync(FOLDER)) if (!files.has(name)) rmSync(join(FOLDER, name));
}

function licenceOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`# ${name} ${version}: ${license}`, ...texts.map((file) => readFileSync(join(folder, file), 'utf8'))].join(
    '\n',
  );
}
