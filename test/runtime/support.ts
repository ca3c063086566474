import { join } from 'node:path';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { writeOnnxModel } from '../../src/export/onnx.js';
import { scratch } from '../support/helpers.js';
import { PRE_NORM_CTC, writeRandomModel } from '../support/models.js';

/** A tiny recogniser with random weights, which hears many words in `sound`. */
export function recogniserFile(options = {}, description = PRE_NORM_CTC) {
  const path = join(scratch(), 'model.onnx');
  writeOnnxModel(path, openOwnModel(writeRandomModel(scratch(), description, 1)), options);
  return path;
}

export const ARPA = '\\data\\\nngram 1=5\n\n\\1-grams:\n-6\t<unk>\n-99\t<s>\n-1\t</s>\n-0.3\tß\n-0.5\té\n\n\\end\\\n';
