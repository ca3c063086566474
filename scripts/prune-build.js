// Before packing, removes the compiled files whose sources are gone. A build itself removes nothing, since `npx` in a
// clone builds, and a job that is running loads its modules and starts its processes from dist/.
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';

for (const [built, sources] of Object.entries({ dist: 'src', '.bench': 'bench' })) {
  for (const file of existsSync(built) ? readdirSync(built, { recursive: true }) : []) {
    const source = file.replace(/\.(js|d\.ts)$/, '.ts');
    if (source !== file && !file.startsWith('bundle') && !existsSync(join(sources, source))) rmSync(join(built, file));
  }
}
