/** A take as a three.js object that plays. */

import type { Box3, Object3DEventMap } from "three";
import { Group } from "three";
import type { FrameSource, TakeFacts } from "../streaming/frame-source.ts";
import { VgsSource } from "../streaming/vgs-source.ts";
import { Playback } from "./playback.ts";
import { type SkeletonData, SkeletonObject } from "./skeleton.ts";
import { Sound } from "./sound.ts";
import { SplatObject } from "./splat-object.ts";

export interface TakeEvents extends Object3DEventMap {
  /** `update` has put another frame on show. */
  frame: object;
}

/** In metres, with Y up. Add it to a scene that has a Spark renderer, and call `update` before each render. */
export class VolucapTake extends Group<TakeEvents> {
  readonly playback: Playback;
  readonly splats = new SplatObject();
  readonly skeleton = new SkeletonObject();
  private crop?: Box3;
  private drawn?: number;
  private readonly disposed = new AbortController();

  /** `src` is a `.vgs`'s URL, or the file. */
  static async load(src: string | Blob, sound?: string | Blob): Promise<VolucapTake> {
    const take = new VolucapTake(await VgsSource.open(src));
    if (sound) void take.loadSound(sound);
    return take;
  }

  /** `soundStart` is the frame at which its sound starts, if that is not the first. */
  constructor(
    private readonly source: FrameSource,
    soundStart?: number | null,
  ) {
    super();
    this.name = source.facts.name;
    this.playback = new Playback(source, soundStart ?? source.facts.frames[0]);
    this.add(this.splats, this.skeleton);
    const { signal } = this.disposed;
    document.addEventListener("visibilitychange", () => this.playback.suspend(), { signal });
    for (const gesture of ["click", "keydown"]) addEventListener(gesture, () => this.playback.allowSound(), { signal });
  }

  get facts(): TakeFacts {
    return this.source.facts;
  }

  /** The frame on show. */
  get frame(): number | undefined {
    return this.drawn;
  }

  /** Why the frame at the playhead cannot be shown, if it cannot. Other frames may still play. */
  get error(): Error | undefined {
    const { frame } = this.playback;
    return this.source.errorAt(frame) ?? this.source.outageAt(frame);
  }

  /** A sound that is missing leaves the take silent. */
  async loadSound(sound: string | Blob): Promise<void> {
    const response = typeof sound === "string" ? await fetch(sound).catch(() => undefined) : new Response(sound);
    if (!response?.ok || response.headers.get("Content-Type")?.startsWith("text/html")) return;
    const file = await response.blob().catch(() => undefined);
    if (!file || this.disposed.signal.aborted) return;
    this.playback.sound?.dispose();
    this.playback.sound = new Sound(file);
  }

  loadSkeleton(data: SkeletonData): void {
    this.skeleton.load(data);
    this.drawn = undefined;
  }

  /** Hides the splats outside a box. */
  setCrop(box?: Box3): void {
    if (box || this.crop) [this.crop, this.drawn] = [box, undefined];
  }

  update(now = performance.now()): void {
    this.playback.update(now);
    const { shown } = this.playback;
    const frame = shown === undefined || shown === this.drawn ? undefined : this.source.get(shown);
    if (!frame) return;
    this.splats.show(frame, this.crop);
    this.skeleton.show(shown as number);
    this.drawn = shown;
    this.dispatchEvent({ type: "frame" });
  }

  override dispose(): void {
    this.disposed.abort();
    this.removeFromParent();
    this.source.dispose();
    this.playback.sound?.dispose();
    this.splats.dispose();
    this.skeleton.dispose();
  }
}
