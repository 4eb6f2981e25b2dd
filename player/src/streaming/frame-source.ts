/** Packed frames, made ahead of the playhead and kept in bounded memory. */

import { type PackedFrame, packedBytes } from "./packing.ts";

const DEVICE_GIGABYTES = (navigator as { deviceMemory?: number }).deviceMemory ?? 4;
const CACHE_BYTES = 80e6 * Math.min(DEVICE_GIGABYTES, 8);
const MIN_AHEAD = 3;
const MAX_AHEAD = 250;
/** Frames that came late, and are still to be shown. */
const LATE_FRAMES = 3;

export interface TakeFacts {
  name: string;
  fps: number;
  /** Ascending, perhaps with gaps. */
  frames: number[];
  /** Whether there is something between its frames. */
  isContinuous: boolean;
}

export abstract class FrameSource {
  protected wanted: number[] = [];
  protected readonly cache = new Map<number, PackedFrame>();
  protected readonly errors = new Map<number, Error>();
  protected readonly spares: ArrayBuffer[] = [];
  protected isPlaying = false;
  private frameBytes = 0;

  constructor(readonly facts: TakeFacts) {}

  /** How many frames fit the cache. */
  get lookahead(): number {
    const fitting = Math.floor(CACHE_BYTES / this.frameBytes) - LATE_FRAMES;
    return this.frameBytes ? Math.min(Math.max(fitting, MIN_AHEAD), MAX_AHEAD) : MIN_AHEAD;
  }

  /** `frames` are in the order that they will be shown. */
  want(frames: number[], isPlaying: boolean): void {
    [this.wanted, this.isPlaying] = [frames, isPlaying];
    this.work();
  }

  /** It is valid until the source next changes. */
  get(frame: number): PackedFrame | undefined {
    return this.cache.get(frame);
  }

  errorAt(frame: number): Error | undefined {
    return this.errors.get(frame);
  }

  /** The last frame in the cache that is after `after`, and not after `frame`. */
  newest(after: number, frame: number): number | undefined {
    const between = [...this.cache.keys()].filter((each) => after < each && each <= frame);
    return between.length ? Math.max(...between) : undefined;
  }

  /** Whether the frame waits for the network, and not only for the processor. */
  abstract isBuffering(frame: number): boolean;

  /** Why the network gives nothing for the frame, while it is tried again. */
  outageAt(_frame: number): Error | undefined {
    return undefined;
  }

  abstract dispose(): void;

  /** Starts whatever the wanted frames need next. */
  protected abstract work(): void;

  protected expect(splats: number, shDegree: number): void {
    this.frameBytes = Math.max(this.frameBytes, packedBytes(splats + 1, shDegree));
  }

  protected store(number: number, frame: PackedFrame): void {
    this.cache.delete(number);
    this.cache.set(number, frame);
    for (const [oldest, { buffer }] of this.cache) {
      if (this.cache.size <= this.lookahead + LATE_FRAMES) break;
      if (this.wanted.includes(oldest)) continue;
      this.cache.delete(oldest);
      if (this.spares.length < LATE_FRAMES) this.spares.push(buffer);
    }
  }
}
