// One contestant of bench/host.ts, in a process of its own: host-trial.js TRIAL_JSON. Prints one line of JSON.
import { recorderOn } from '../dist/engine/torch/repeater.js';
import { elementCount } from '../dist/support/shapes.js';
import { FAST_SIZES, type FastSize, type Stretch, timeFastRun } from './fast-run.js';
import { importFrom, openMetaDevice } from './meta-device.js';
import { QUIET } from './speech.js';

export interface HostTrial extends Stretch {
  checkout: string;
  /** It has its labels. */
  expDir: string;
  size: FastSize;
  /** 'earlier' is release 0.2. 'around' leaves the replays out, which on a card are two launches of a graph. */
  way: 'earlier' | 'ordinary' | 'list' | 'around';
}

/** Release 0.2 read each update's sums back, and they must say that it went well. */
interface EarlierTotals {
  Totals: { prototype: { read(...values: unknown[]): Promise<{ sums: object; last: number }> } };
}

const trial: HostTrial = JSON.parse(process.argv[2]);
const { checkout, expDir, size, way } = trial;
const { aten, engineWith } = await openMetaDevice(checkout);
const engine = engineWith('CUDA');
aten.addon.threads(1);
aten.read = ({ shape }, type) => new type(elementCount(shape));
if (way === 'earlier') {
  const { prototype } = (await importFrom<EarlierTotals>(checkout, 'train/totals')).Totals;
  const { read } = prototype;
  prototype.read = async function (...values): ReturnType<typeof read> {
    return { sums: { ...(await read.apply(this, values)).sums, count: 1 }, last: 1 };
  };
} else if (way !== 'ordinary') Object.assign(engine, { recorder: recorderOn(aten) });
if (way === 'around') Object.assign(aten, { addon: { ...aten.addon, replay: () => {} } });

const { SINGLE_RANK } = await importFrom<typeof import('../dist/engine/ranks.js')>(checkout, 'engine/ranks');
// Release 0.2 has only this block, and no flag for it.
const block = way === 'earlier' ? {} : { block: 'transformer' as const };
const options = { ...FAST_SIZES[size], ...block, expDir, secondsPerPiece: FAST_SIZES[size].secondsPerBatch };
console.log(JSON.stringify(await timeFastRun(checkout, options, trial, { ...QUIET, engine, ranks: SINGLE_RANK })));
