/** The clock, and which frame to show. It waits for the network and for a seek, but never for a slow processor. */

import type { FrameSource } from "../streaming/frame-source.ts";
import type { Sound } from "./sound.ts";
import { Timeline } from "./timeline.ts";

/** The fraction of its distance from the sound that the picture makes up in each update. */
const SOUND_PULL = 0.2;
export const SPEEDS = [0.1, 0.25, 0.5, 1, 2];

export class Playback {
  loop = true;
  speed = 1;
  /** Slow down, rather than skip frames. */
  showsEveryFrame = false;
  isPlaying = false;
  sound?: Sound;
  /** The frame that `update` last chose. */
  shown?: number;
  readonly timeline: Timeline;
  private position: number;
  private isSeeking = true;
  private lastUpdate?: number;
  private wantedKey = "";

  constructor(
    private readonly source: FrameSource,
    private readonly soundStart: number,
  ) {
    this.timeline = new Timeline(source.facts);
    this.position = this.timeline.first;
  }

  private get step(): number {
    return Math.min(1, this.speed);
  }

  /** The frame at the playhead. */
  get frame(): number {
    return this.timeline.frameAt(this.position, this.step);
  }

  get isWaiting(): boolean {
    const { frame, source } = this;
    if (source.get(frame) || source.errorAt(frame)) return false;
    return this.isSeeking || this.showsEveryFrame || source.isBuffering(frame);
  }

  play(): void {
    if (!this.loop && this.position >= this.timeline.last) this.seek(this.timeline.first);
    [this.isPlaying, this.lastUpdate] = [true, undefined];
  }

  /** It stops at a whole frame, and at the one on show. */
  pause(): void {
    this.isPlaying = false;
    this.seek(this.isSeeking ? this.position : (this.shown ?? this.position));
  }

  seek(frame: number): void {
    [this.position, this.isSeeking] = [this.timeline.frameAt(frame), true];
    this.sound?.pause();
  }

  /** For a pause in the updates, as in a hidden tab: its time does not count as played. */
  suspend(): void {
    this.lastUpdate = undefined;
    this.sound?.pause();
  }

  /** Call it during a click or a key press: a browser lets sound start only then. */
  allowSound(): void {
    if (this.isPlaying && !this.showsEveryFrame) this.sound?.start(this.soundSeconds);
  }

  private get soundSeconds(): number {
    return (this.position - this.soundStart) / this.source.facts.fps;
  }

  /** `now` is in milliseconds. Afterwards `shown` is the frame to draw. */
  update(now: number): void {
    const isRunning = this.isPlaying && !this.isWaiting;
    if (isRunning && this.lastUpdate !== undefined) this.advance((now - this.lastUpdate) / 1000);
    if (!isRunning || this.showsEveryFrame) this.sound?.pause();
    this.lastUpdate = isRunning ? now : undefined;
    const { frame, source, step } = this;
    const key = `${frame} ${step} ${this.isPlaying} ${source.lookahead}`;
    if (key !== this.wantedKey) source.want(this.timeline.upcoming(frame, source.lookahead, step), this.isPlaying);
    this.wantedKey = key;
    if (source.get(frame)) [this.shown, this.isSeeking] = [frame, false];
    else if (!this.isSeeking && this.shown !== undefined) {
      this.shown = source.newest(this.shown <= frame ? this.shown : -1, frame) ?? this.shown;
    }
  }

  private advance(seconds: number): void {
    const { first, last, end } = this.timeline;
    const { fps } = this.source.facts;
    const before = this.position;
    this.position += Math.min(seconds * fps * this.speed, this.showsEveryFrame ? this.step : Infinity);
    if (this.position < end) {
      const heard = this.showsEveryFrame ? undefined : this.sound?.follow(this.soundSeconds, this.speed);
      if (heard === undefined) return;
      this.position = Math.max(before, this.position + SOUND_PULL * (this.soundStart + heard * fps - this.position));
    } else if (this.loop) {
      this.position = first + ((this.position - first) % (end - first));
      this.sound?.pause();
    } else {
      this.isPlaying = false;
      this.seek(last);
    }
  }
}
