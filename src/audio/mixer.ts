// From several channels to one: their mean, unless they cancel in it, as when one lead was wired the wrong way round.

/** Of the power that the mean would have if the channels were unrelated. Equal channels give 2 or more. */
const CANCELLED_SHARE = 0.1;

export class Mixer {
  /** The channel that is used alone, once the mean has been given up. */
  alone: number | undefined;
  private readonly ofMean = new Power();
  private readonly ofChannels: Power[] = [];

  mix(channels: Float32Array[]): Float32Array {
    if (channels.length === 1) return channels[0];
    if (this.alone !== undefined) return channels[this.alone];
    const mean = new Float32Array(channels[0].length);
    for (let i = 0; i < mean.length; i++) {
      let sum = 0;
      for (let c = 0; c < channels.length; c++) sum += channels[c][i];
      mean[i] = sum / channels.length;
    }
    this.ofMean.add(mean);
    for (const [c, samples] of channels.entries()) {
      this.ofChannels[c] ??= new Power();
      this.ofChannels[c].add(samples);
    }
    return mean;
  }

  /** Turns to the loudest channel if those mixed so far cancel, and says whether they do. */
  reconsider(): boolean {
    const powers = this.ofChannels.map(({ total }) => total);
    const unrelated = powers.reduce((sum, power) => sum + power, 0) / powers.length ** 2;
    if (this.ofMean.total < CANCELLED_SHARE * unrelated) this.alone = powers.indexOf(Math.max(...powers));
    return this.alone !== undefined;
  }
}

/** Summed squares about each block's mean, so that a constant offset counts for nothing. */
class Power {
  total = 0;

  add(samples: Float32Array): void {
    let [sum, squares] = [0, 0];
    for (let i = 0; i < samples.length; i++) {
      const value = samples[i] - samples[0];
      sum += value;
      squares += value * value;
    }
    if (samples.length > 0) this.total += squares - sum ** 2 / samples.length;
  }
}
