// The same tests on the AVX2 build. @own-process, since a process can load only one build of the kernels.
import { existsSync, readFileSync } from 'node:fs';

const hasAvx2 = existsSync('/proc/cpuinfo') && / avx2 /.test(readFileSync('/proc/cpuinfo', 'latin1'));
process.env.HUBERT_PRETRAIN_KERNELS = hasAvx2 ? 'avx2' : 'aten';
await import('./torch-kernels.test.js');
