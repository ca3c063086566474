// Loading an engine into this process. Each is imported only when chosen.
import type { Monitor } from '../support/events.js';
import { chooseEngine, type EngineChoice, type EngineOptions } from './choose.js';
import type { Context } from './context.js';
import type { Engine } from './engine.js';
import { type Meeting, SINGLE_RANK } from './ranks.js';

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
): Promise<Context> {
  if (choice.engine === 'tfjs') {
    const { openTfjsEngine } = await import('./tfjs/index.js');
    return { ...monitor, engine: await openTfjsEngine(choice, monitor), ranks: SINGLE_RANK };
  }
  const { openTorchEngine } = await import('./torch/open.js');
  const engine = openTorchEngine(choice, meeting, monitor);
  // srun --gpus-per-task=1 shows each rank only its own card.
  const opened = { ...monitor, engine, card: choice.gpus.at(meeting?.localRank ?? 0) ?? choice.gpus.at(0) };
  if (!meeting) return { ...opened, ranks: SINGLE_RANK };
  const { joinRanks } = await import('./torch/ranks.js');
  return { ...opened, ...(await joinRanks(engine.aten, meeting, monitor.signal, choice.installation.nccl)) };
}
