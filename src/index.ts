// All that is public, and so must be kept. docs/library.md is its manual, and test/library/public.txt its record.

export type { BatchSampler, BucketizeOptions, DistributedOptions } from './data/samplers.js';
export { BucketizeBatchSampler, DistributedBatchSampler } from './data/samplers.js';
export type { EngineOptions } from './engine/choose.js';
export type { Tensor } from './engine/layers.js';
export type { Evaluation } from './evaluate/evaluation.js';
export type { ExportOptions, ExportResult } from './export/options.js';
export { classify } from './library/classify.js';
export { type BatchOptions, HubertDataset, type LabelledBatch } from './library/dataset.js';
export { type EncoderOptions, HubertEncoder } from './library/encoder.js';
export { type Engine, openEngine } from './library/engine.js';
export { evaluateClassifier } from './library/evaluate.js';
export {
  type ComputeOptions,
  evaluateRecognition,
  evaluateUnits,
  exportModel,
  extract,
  transcribe,
  writeReport,
} from './library/inference.js';
export { HubertPretrainModule, hubertLoss } from './library/module.js';
export { AdamW, type AdamWOptions, LinearDecayLRScheduler } from './library/optimizer.js';
export type { PretrainOutput } from './library/predictions.js';
export { align, buildLanguageModel } from './library/transcribe.js';
export type { HubertLoss, LossWeights } from './loss/hubert-loss.js';
export type { ClassifierScoreOptions, ClassifierScores } from './pipeline/evaluate/classifier.js';
export type { EvaluateOptions } from './pipeline/evaluate.js';
export type { ExtractOptions, ExtractResult } from './pipeline/extract/extract.js';
export { finetune } from './pipeline/finetune/finetune.js';
export type { FinetuneResult } from './pipeline/finetune/stage.js';
export type { AlignOptions, AlignResult } from './pipeline/inference/align.js';
export type { ClassifyOptions, ClassifyResult } from './pipeline/inference/classify.js';
export type { TranscribeOptions, TranscribeResult } from './pipeline/inference/transcribe.js';
export type { RecognitionScores, ScoreOptions } from './pipeline/inference/transcribe-score.js';
export type { LanguageModelOptions, LanguageModelResult } from './pipeline/language-model.js';
export type { PretrainResult } from './pipeline/pretrain/chain.js';
export { pretrain } from './pipeline/pretrain/pretrain.js';
export { makeLabels, makeManifests } from './pipeline/pretrain/stages.js';
export type { Control, TrainingControl } from './pipeline/process/compute.js';
export type { FinetuneOptions } from './settings/finetune.js';
export type { PretrainOptions } from './settings/pretrain.js';
export { PretrainError, StoppedError, UsageError } from './support/errors.js';
export type { ProgressEvent, Validation } from './support/events.js';
