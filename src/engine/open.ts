// Loading an engine into this process. Each is imported only when chosen.
import type { Monitor } from '../support/events.js';
import { chooseEngine, type EngineChoice, type EngineOptions } from './choose.js';
import type { Engine } from './engine.js';
import { type Meeting, type Ranks, SINGLE_RANK } from './ranks.js';

export type { EngineOptions };

const UNWATCHED: Monitor = { report: () => {}, signal: new AbortController().signal };

/** For a script started by `hubert-pretrain exec`. */
export async function openEngine(options: EngineOptions = {}, monitor = UNWATCHED): Promise<Engine> {
  return (await openChosen(await chooseEngine(options, {}, monitor), undefined, monitor)).engine;
}

export async function openChosen(
  choice: EngineChoice,
  meeting: Meeting | undefined,
  monitor: Monitor,
): Promise<{ engine: Engine; ranks: Ranks }> {
  if (choice.engine === 'tfjs') {
    const { openTfjsEngine } = await import('./tfjs/index.js');
    return { engine: await openTfjsEngine(choice, monitor), ranks: SINGLE_RANK };
  }
  const { openTorchEngine } = await import('./torch/open.js');
  const engine = openTorchEngine(choice, meeting);
  if (!meeting) return { engine, ranks: SINGLE_RANK };
  const { joinRanks } = await import('./torch/ranks.js');
  return { engine, ranks: await joinRanks(engine.aten, meeting, choice.installation.nccl) };
}
