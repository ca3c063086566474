import { Command } from 'commander';
import { transcribe } from '../../library/inference.js';
import type { TranscribeOptions } from '../../pipeline/inference/transcribe.js';
import { PretrainError } from '../../support/errors.js';
import { formatCount } from '../../support/format.js';
import { addModelOptions } from '../model-options.js';
import { addEngineOptions, examples } from '../options.js';
import { withTerminal } from '../terminal.js';

export function command(): Command {
  const transcribing = addModelOptions(new Command('transcribe'))
    .description('print a line for each audio file: its path, a tab, and the text that a fine-tuned model hears')
    .argument('<audio...>', 'audio files of any length, or folders of them');
  return addEngineOptions(transcribing)
    .addHelpText(
      'after',
      examples(
        'hubert-pretrain transcribe --checkpoint exp --select best interview.mp3',
        'hubert-pretrain transcribe --checkpoint facebook/wav2vec2-base-960h --normalize recordings/ > heard.tsv',
      ),
    )
    .action(async (audio: string[], options: Omit<TranscribeOptions, 'audio'>) => {
      const { failed } = await withTerminal((control) => transcribe({ ...options, audio }, control));
      if (failed.length === 0) return;
      throw new PretrainError(
        `${formatCount(failed.length, 'file')} could not be read, as said above. Mend or remove them.`,
      );
    });
}
