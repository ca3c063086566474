// A process can load only one build of the kernels, so the AVX2 build gets the same tests in a file of its own.
import { existsSync, readFileSync } from 'node:fs';

const hasAvx2 = existsSync('/proc/cpuinfo') && / avx2 /.test(readFileSync('/proc/cpuinfo', 'latin1'));
process.env.HUBERT_PRETRAIN_KERNELS = hasAvx2 ? 'avx2' : 'aten';
await import('./torch-kernels.test.js');
