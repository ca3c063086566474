// What --dry-run prints.
import type { RunForecast } from '../pipeline/run/forecast.js';
import { formatBytes, formatCount, formatDuration } from '../support/format.js';
import type { Row } from './results.js';

export function forecastRows(title: string, forecast: RunForecast & { labellingSeconds?: number }): Row[] {
  const { secondsPerUpdate, audioPerSecond, labellingSeconds, deviceBytes, fillingSeconds, diskBytes, freeDiskBytes } =
    forecast;
  const labelling = labellingSeconds ? `, after roughly ${formatDuration(labellingSeconds)} of labelling` : '';
  const onGpu = deviceBytes ? ` and ${formatBytes(deviceBytes)} on the GPU` : '';
  const filling: Row[] = fillingSeconds
    ? [['  Batch', `--seconds-per-batch ${fillingSeconds} is about the most that the GPU takes at once`]]
    : [];
  return [
    [title, `${secondsPerUpdate.toPrecision(3)} s an update, ${formatCount(audioPerSecond)} s of audio a second`],
    ['  Time', `${formatDuration(forecast.trainingSeconds)}${labelling}`],
    ['  Memory', `${formatBytes(forecast.memoryBytes)}${onGpu}, for each process`],
    ...filling,
    [
      '  Disk',
      `up to ${formatBytes(diskBytes)}; ${diskBytes > freeDiskBytes ? 'only ' : ''}${formatBytes(freeDiskBytes)} is free`,
    ],
  ];
}
