// A single file of weights, told apart by what it holds and never by its name.

import { Call, fieldsOf } from '../formats/pickle.js';
import { openSafetensors } from '../formats/safetensors.js';
import { bytesOfFile, type LazyTensor } from '../formats/tensor-file.js';
import { isTensor, isTorchArchive, openTorchArchive, type TorchArchive } from '../formats/torch-archive.js';
import { PretrainError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';

/** Where a PyTorch archive of ours describes its model. */
export const DESCRIPTION_RECORD = 'hubert-pretrain.json';

/** What ordinary checkpoints name beside their tensors. Nothing is called either way: this only keeps a warning quiet. */
const USUAL_NAMES = new RegExp(
  '^(torch\\.(_utils\\._rebuild_\\w+|\\w+Storage|Size|device|b?float\\d+)|collections\\.\\w+|argparse\\.Namespace|' +
    '_codecs\\.encode|(builtins|__builtin__)\\.(dict|list|tuple|set|int|long|float|bool|str|unicode|bytes)|' +
    'numpy\\.(dtype|ndarray|_?core\\.multiarray\\.\\w+)|(omegaconf|fairseq|typing|pathlib|(pytorch_)?lightning)\\..*)$',
);

export interface WeightFile {
  tensors: readonly LazyTensor[];
  /** The text of DESCRIPTION_RECORD. */
  description?: string;
  /** All that a PyTorch archive holds. */
  root?: unknown;
  close(): void;
}

export async function openWeightFile(path: string, monitor: Monitor): Promise<WeightFile> {
  const start = bytesOfFile(path, 32);
  if (!isTorchArchive(start)) {
    if (start.includes('version https://git-lfs')) {
      throw new PretrainError(`${path} is a Git LFS pointer, not the weights. Run \`git lfs pull\` in its folder.`);
    }
    if (start[8] !== 0x7b && !path.endsWith('.safetensors')) {
      throw new PretrainError(`${path} is neither a PyTorch archive nor a safetensors file. Check the path.`);
    }
    const { tensors, close } = openSafetensors(path);
    return { tensors: [...tensors.values()], close };
  }

  const archive = await openTorchArchive(path);
  try {
    const tensors = weightsIn(path, archive);
    const unusual = [...archive.names].filter((name) => !USUAL_NAMES.test(name));
    if (unusual.length > 0) {
      const message = `${path} also names ${quoted(unusual)}. Nothing was run: only its tensors and settings were read.`;
      monitor.report({ type: 'warning', message });
    }
    return { tensors, root: archive.root, description: archive.text(DESCRIPTION_RECORD), close: archive.close };
  } catch (error) {
    archive.close();
    throw error;
  }
}

function weightsIn(path: string, archive: TorchArchive): LazyTensor[] {
  const { root, names } = archive;
  const candidates = [...['state_dict', 'model', 'model_state_dict'].map((key) => fieldsOf(root).get(key)), root];
  const stateDict = candidates.find((candidate) => [...fieldsOf(candidate).values()].some(isTensor));
  if (stateDict) return archive.tensorsOf(stateDict);
  const named = root instanceof Call ? [root.name] : [...names];
  const found = named.length > 0 ? ` It names ${quoted(named)}; nothing was run.` : '';
  throw new PretrainError(`${path} holds no state dict.${found} Use a file saved from a model's state_dict().`);
}

function quoted(names: readonly string[]): string {
  const shown = names.slice(0, 5).map((name) => JSON.stringify(name.slice(0, 100)));
  return shown.join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');
}
