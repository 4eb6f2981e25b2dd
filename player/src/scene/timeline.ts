/** Positions in a take, in frames. A frame holds until the next, across a gap too, which keeps the sound in sync. */

import type { TakeFacts } from "../streaming/frame-source.ts";

const EPSILON = 1e-6;

export class Timeline {
  readonly first: number;
  readonly last: number;

  constructor(private readonly facts: TakeFacts) {
    this.first = facts.frames[0];
    this.last = facts.frames[facts.frames.length - 1];
  }

  /** The position at which the last frame ends. */
  get end(): number {
    return this.last + 1;
  }

  indexAt(position: number): number {
    const { frames } = this.facts;
    let [low, high] = [0, frames.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (frames[middle] <= position + EPSILON) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** A continuous take is sampled every `step` frames, where that is under 1. */
  frameAt(position: number, step = 1): number {
    const index = this.indexAt(position);
    const frame = this.facts.frames[index];
    if (!this.facts.isContinuous || position < frame || this.facts.frames[index + 1] !== frame + 1) return frame;
    return Number((frame + step * Math.floor((position - frame) / step + EPSILON)).toFixed(4));
  }

  /** Up to `count` frames in the order that they play, from this one, and round the end. */
  upcoming(frame: number, count: number, step = 1): number[] {
    const found = [frame];
    while (found.length < count) {
      const latest = found[found.length - 1];
      const between = this.frameAt(latest + step, step);
      const next = between > latest ? between : this.stepped(latest, 1);
      if (next === frame) break;
      found.push(next);
    }
    return found;
  }

  stepped(position: number, frames: number): number {
    const all = this.facts.frames;
    return all[(((this.indexAt(position) + frames) % all.length) + all.length) % all.length];
  }
}
