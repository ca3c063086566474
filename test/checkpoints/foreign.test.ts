import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openModel } from '../../src/checkpoints/open.js';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { BinaryFile } from '../../src/formats/tensor-file.js';
import { writeStateDict } from '../../src/formats/torch-writer.js';
import { readZip, writeZip } from '../../src/formats/zip.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { TEXT_EDITION } from '../../src/model/vocabulary.js';
import { readArrays } from '../support/arrays.js';
import { testEngine } from '../support/engines.js';
import { expectClose, fixture, recorder, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, runOn, writeRandomModel } from '../support/models.js';

const expected = readArrays('foreign/expected.json');
const engine = await testEngine();

async function imported(path: string, options = {}) {
  const monitor = recorder();
  const model = await openModel(path, options, monitor);
  return { model, warnings: monitor.messages('warning'), ...runOn(engine, model, expected.waveform.values) };
}

/** A copy of a fixture folder, with some settings changed. */
function edited(name: string, file: string, changes: object) {
  const folder = scratch();
  fs.cpSync(fixture(`foreign/${name}`), folder, { recursive: true });
  const path = join(folder, file);
  fs.writeFileSync(path, JSON.stringify({ ...JSON.parse(fs.readFileSync(path, 'utf8')), ...changes }));
  return folder;
}

describe('Hugging Face', () => {
  test('a sharded CTC model gives the logits of transformers, with its blank moved to the front', async () => {
    const { model, logits, warnings } = await imported(fixture('foreign/wav2vec2-ctc'));
    const order = [5, 0, 1, 2, 3, 4, 6, 7];
    const reordered = expected.ctcLogits.values.map((_, i, all) => all[i - (i % 8) + order[i % 8]]);
    expectClose(logits, reordered, { tolerance: 1e-5 });
    expect(model.head).toEqual({
      kind: 'ctc',
      vocabulary: {
        tokens: order.map((id) => expected.ctcTokens[id]),
        wordSeparator: '|',
        special: ['[UNK]', '<s>', '</s>'],
        letterCase: 'lower',
        punctuation: 'remove',
        edition: TEXT_EDITION,
      },
    });
    expect(warnings).toEqual([expect.stringMatching(/asks for normalised waveforms.*--no-normalize/)]);
  });

  test('--no-normalize overrides the source, without a warning', async () => {
    const { model, warnings } = await imported(fixture('foreign/wav2vec2-ctc'), { normalize: false });
    expect([model.encoder.normalize, warnings]).toEqual([false, []]);
  });

  test.each(['', 'pytorch_model.bin'])(
    'a pre-norm pytorch_model.bin gives its features, named as "%s"',
    async (file) => {
      const { features, model, warnings } = await imported(join(fixture('foreign/hubert-bin'), file));
      expectClose(features, expected.hubertFeatures.values, { tolerance: 1e-5 });
      expect([model.has('mask_generator.mask_embedding'), warnings]).toEqual([true, []]);
    },
  );

  test.each([
    [{ hidden_act: 'relu', conv_pos_batch_norm: true }, /hidden_act is "relu", and only "gelu".*conv_pos_batch_norm/],
    [{ conv_stride: [5, 2, 2, 2, 2, 2, 1] }, /conv_stride is \[5,2,2,2,2,2,1\]/],
    [{ num_attention_heads: 3 }, /does not divide into 3 heads/],
    [{ num_hidden_layers: 1e9 }, /the limit is 1000/],
    [{ num_hidden_layers: 3 }, /Missing: encoder\.layers\.2\.attention\.q_proj\.weight/],
    [{ conv_bias: false }, /Unexpected: feature_extractor\.conv_layers\.0\.conv\.bias/],
    [{ intermediate_size: 16 }, /intermediate_dense\.weight is \[12,8\], not \[16,8\]/],
  ])('what does not fit is named: %j', async (changes, message) => {
    await expect(imported(edited('hubert-bin', 'config.json', changes))).rejects.toThrow(message);
  });

  test('a shard that is missing, or lies elsewhere, is named', async () => {
    const open = (shard: string) =>
      imported(edited('wav2vec2-ctc', 'model.safetensors.index.json', { weight_map: { x: shard } }));
    await expect(open('absent.safetensors')).rejects.toThrow(/absent\.safetensors: it does not exist/);
    await expect(open('../model.safetensors')).rejects.toThrow(/files of the same folder/);
  });
});

describe('fairseq', () => {
  test('a pretrained model loses its four reserved label rows', async () => {
    const { model, features, warnings } = await imported(fixture('foreign/fairseq.pt'));
    expectClose(features, expected.fairseqFeatures.values, { tolerance: 1e-5 });
    expect([model.head, warnings]).toEqual([{ kind: 'units', classes: 5, finalDim: 3 }, []]);
    expect(model.read('logit_generator.label_embeddings')).toEqual(expected.fairseqEmbeddings.values);
  });

  /** A fixture in a folder of its own, with a change to its pickle. */
  async function repickled(name: string, change: (pickle: string) => string) {
    const [file, path] = [new BinaryFile(fixture(`foreign/${name}`)), join(scratch(), 'model.pt')];
    const records = [...(await readZip(file))].map(([name, { size, read }]) => {
      const bytes = read(0, size);
      const changed = name.endsWith('.pkl') ? Buffer.from(change(bytes.toString('latin1')), 'latin1') : bytes;
      return { name, read: () => changed };
    });
    file.close();
    writeZip(path, records);
    return path;
  }
  /** Puts `symbols` in place of the dictionary's last ones, which end the pickle. */
  const ending = (first: string, symbols: string[]) => (pickle: string) => {
    const text = (symbol: string) => `X${String.fromCharCode(symbol.length)}\0\0\0${symbol}`;
    const [start, end] = [pickle.lastIndexOf(text(first)), pickle.lastIndexOf('esb')];
    return pickle.slice(0, start) + symbols.map(text).join('') + pickle.slice(end);
  };
  const embeddingsOf = async (path: string) => [
    ...(await imported(path)).model.read('logit_generator.label_embeddings'),
  ];
  const rows = (...order: number[]) =>
    order.flatMap((row) => [...expected.fairseqEmbeddings.values.slice(3 * row, 3 * row + 3)]);

  test('units get their rows by the dictionary, which is saved or lies beside, and need not be sorted', async () => {
    const saved = await repickled('fairseq.pt', ending('0', ['2', '0', '3', '1', 'madeupword0000']));
    expect(await embeddingsOf(saved)).toEqual(rows(1, 3, 0, 2));

    const bare = await repickled('fairseq.pt', (pickle) => pickle.replace('dictionaries', 'dictionarieZ'));
    expect(await embeddingsOf(bare)).toEqual(rows(0, 1, 2, 3, 4));
    fs.writeFileSync(join(bare, '../dict.km.txt'), '4 90\n1 70\n0 50\n3 20\n2 10\n');
    expect(await embeddingsOf(bare)).toEqual(rows(2, 1, 4, 3, 0));
  });

  test('a dictionary of phones is written with spaces', async () => {
    const { model } = await imported(await repickled('fairseq-ctc.pt', ending('|', ['t', 'sh', 'ah0'])));
    expect(model.head).toMatchObject({ vocabulary: { phonemes: true } });
  });

  test('a fine-tuned model brings its dictionary and its normalisation', async () => {
    const { model, logits } = await imported(fixture('foreign/fairseq-ctc.pt'));
    expectClose(logits, expected.fairseqLogits.values, { tolerance: 1e-5 });
    expect(model.head).toMatchObject({ vocabulary: { tokens: ['<s>', '<pad>', '</s>', '<unk>', '|', 'E', 'A'] } });
  });
});

describe('torchaudio', () => {
  const tiny = openOwnModel(writeRandomModel(scratch(), { ...POST_NORM, encoder: MODEL_SIZES.tiny.encoder }));
  const zeros = (name: string, ...shape: number[]) => ({
    name,
    shape,
    read: () => new Float32Array(shape[0] * (shape[1] ?? 1)),
  });
  const save = (tensors: typeof tiny.tensors, rename = (name: string) => name) => {
    const path = join(scratch(), 'epoch=1.ckpt');
    writeStateDict(
      path,
      tensors.map((tensor) => ({ ...tensor, name: rename(tensor.name) })),
      {},
    );
    return path;
  };
  const asTrained = (name: string) => `model.${name}`.replace('weight_g', 'parametrizations.weight.original0');

  test("a training checkpoint's sizes are read off its tensors", async () => {
    const { model, features } = await imported(save(tiny.tensors, asTrained));
    expect(features).toEqual(runOn(engine, tiny, expected.waveform.values).features);
    expect([model.head, model.fingerprint]).toEqual([tiny.head, tiny.fingerprint]);
  });

  test("only a head of the recipe's size gets the recipe's letters", async () => {
    const withHead = (n: number) =>
      imported(save([...tiny.tensors, zeros('aux.weight', n, 128), zeros('aux.bias', n)]));
    expect((await withHead(29)).model.head.vocabulary.tokens.join('')).toBe("-|ETAONIHSRDLUMWCFGYPBVK'XJQZ");
    const { model, warnings } = await withHead(32);
    expect([model.head, warnings]).toEqual([undefined, [expect.stringMatching(/only its encoder is imported/)]]);
  });

  test("a file of large's design is not run until it is said whether it normalises", async () => {
    const large = openOwnModel(writeRandomModel(scratch(), { encoder: PRE_NORM_CTC.encoder }));
    const path = save(large.tensors);
    fs.writeFileSync(`${path}.json`, '{"encoder_num_heads": 2, "encoder_layer_norm_first": true}');
    await expect(imported(path)).rejects.toThrow(/does not record whether.*--normalize.*--no-normalize/);
    for (const normalize of [true, false]) {
      const encoder = { ...large.encoder, normalize, normalizeEpsilon: 1e-5 };
      const { features } = runOn(engine, { ...large, encoder }, expected.waveform.values);
      expect((await imported(path, { normalize })).features).toEqual(features);
    }
  });

  test('the heads of an unknown size are not guessed, and can be stated', async () => {
    const other = openOwnModel(writeRandomModel(scratch(), POST_NORM));
    const path = save(other.tensors);
    await expect(imported(path)).rejects.toThrow(/does not record its attention heads.*epoch=1\.ckpt\.json/);
    fs.writeFileSync(`${path}.json`, '{"encoder_num_heads": 2, "encoder_layer_norm_first": false}');
    expect((await imported(path)).features).toEqual(runOn(engine, other, expected.waveform.values).features);
  });
});

describe('a pickle that names an unknown callable', () => {
  const marker = join(scratch(), 'was-run');
  const text = (value: string) => `X${Buffer.from(Uint32Array.of(value.length).buffer).toString('latin1')}${value}`;
  const call = `cos\nsystem\n(${text(`touch ${marker}`)}tR`;
  const legacy = fs.readFileSync(fixture('foreign/hubert-bin/pytorch_model.bin'), 'latin1');

  /** The fixture, with more opcodes just before its state dict's pickle ends. */
  function withOpcodes(opcodes: string) {
    const folder = edited('hubert-bin', 'config.json', {});
    fs.writeFileSync(
      join(folder, 'pytorch_model.bin'),
      legacy.replace('b.\x80\x02]', `b${opcodes}.\x80\x02]`),
      'latin1',
    );
    return folder;
  }

  test('in place of the model is refused', async () => {
    const path = join(scratch(), 'model.pt');
    writeZip(path, [{ name: 'archive/data.pkl', read: () => Buffer.from(`\x80\x02${call}.`, 'latin1') }]);
    await expect(imported(path)).rejects.toThrow(/holds no state dict\. It names "os\.system"; nothing was run/);
    expect(fs.existsSync(marker)).toBe(false);
  });

  test('in place of a tensor is refused', async () => {
    await expect(imported(withOpcodes(`${text('extra')}${call}s`))).rejects.toThrow(
      /"os\.system" to be called to make extra/,
    );
    expect(fs.existsSync(marker)).toBe(false);
  });

  test('beside the tensors is reported, and the tensors are read', async () => {
    const { features, warnings } = await imported(withOpcodes(`${call}0`));
    expectClose(features, expected.hubertFeatures.values, { tolerance: 1e-5 });
    expect(warnings).toEqual([expect.stringMatching(/also names "os\.system"\. Nothing was run/)]);
    expect(fs.existsSync(marker)).toBe(false);
  });
});

test.each([
  ['', /neither a PyTorch archive nor a safetensors file/],
  ['<!DOCTYPE html><html>Not found</html>', /neither a PyTorch archive nor a safetensors file/],
  ['version https://git-lfs.github.com/spec/v1\n', /Git LFS pointer/],
])('a file that holds %j is told apart', async (content, message) => {
  const path = join(scratch(), 'model.pt');
  fs.writeFileSync(path, content);
  await expect(imported(path)).rejects.toThrow(message);
});
