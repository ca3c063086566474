import type { EncoderConfig, FrontEndName } from '../config.js';
import { convolutions } from './convolutions.js';
import type { FrontEnd } from './front-end.js';
import { logMel } from './log-mel.js';

const FRONT_ENDS: Record<FrontEndName, (config: EncoderConfig) => FrontEnd> = { conv: convolutions, mel: logMel };

export const FRONT_END_NAMES = Object.keys(FRONT_ENDS) as FrontEndName[];

export function frontEndOf(config: EncoderConfig): FrontEnd {
  return FRONT_ENDS[config.frontEnd ?? 'conv'](config);
}
