// All that is public, and so must be kept. docs/library.md is its manual, and test/library/public.txt its record.

export type { BatchSampler, BucketizeOptions, DistributedOptions } from './data/samplers.js';
export { BucketizeBatchSampler, DistributedBatchSampler } from './data/samplers.js';
export type { EngineOptions } from './engine/choose.js';
export type { Tensor } from './engine/layers.js';
export type { Evaluation } from './evaluate/evaluation.js';
export type { ExportResult } from './export/options.js';
export { type BatchOptions, HubertDataset, type LabelledBatch } from './library/dataset.js';
export { type EncoderOptions, HubertEncoder } from './library/encoder.js';
export { type Engine, openEngine } from './library/engine.js';
export { evaluateClassifier, evaluateRecognition, evaluateUnits, writeReport } from './library/evaluate.js';
export { extract } from './library/extract.js';
export { classify, exportModel } from './library/inference.js';
export { HubertPretrainModule, hubertLoss } from './library/module.js';
export { AdamW, type AdamWOptions, LinearDecayLRScheduler } from './library/optimizer.js';
export type { PretrainOutput } from './library/predictions.js';
export { align, buildLanguageModel, transcribe } from './library/transcribe.js';
export type { HubertLoss, LossWeights } from './loss/hubert-loss.js';
export type { ClassifierScores } from './pipeline/evaluate/classifier.js';
export type { ExtractResult } from './pipeline/extract/extract.js';
export { finetune } from './pipeline/finetune/finetune.js';
export type { FinetuneResult } from './pipeline/finetune/stage.js';
export type { AlignResult } from './pipeline/inference/align.js';
export type { ClassifyResult } from './pipeline/inference/classify.js';
export type { TranscribeResult } from './pipeline/inference/transcribe.js';
export type { RecognitionScores } from './pipeline/inference/transcribe-score.js';
export type { LanguageModelResult } from './pipeline/language-model.js';
export type { PretrainResult } from './pipeline/pretrain/chain.js';
export { pretrain } from './pipeline/pretrain/pretrain.js';
export { makeLabels, makeManifests } from './pipeline/pretrain/stages.js';
export type { Control, TrainingControl } from './pipeline/process/compute.js';
export type { ClassifierScoreOptions, EvaluateOptions, ScoreOptions } from './settings/evaluate.js';
export type { ExportOptions } from './settings/export.js';
export type { FinetuneOptions } from './settings/finetune.js';
export type {
  AlignOptions,
  ClassifyOptions,
  ComputeOptions,
  ExtractOptions,
  LanguageModelOptions,
  TranscribeOptions,
} from './settings/inference.js';
export type { PretrainOptions } from './settings/pretrain.js';
export { PretrainError, StoppedError, UsageError } from './support/errors.js';
export type { ProgressEvent, Validation } from './support/events.js';
