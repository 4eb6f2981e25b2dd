/** What `volucap-gs view` and `--live` serve. */

import { PlayerError } from "../decoder/errors.ts";
import { coefficientCount } from "../decoder/layout.ts";
import type { Viewpoint } from "../scene/framing.ts";
import type { TakeFacts } from "../streaming/frame-source.ts";
import { newPackedFrame, type PackedFrame, packSplats } from "../streaming/packing.ts";

export interface RigCamera {
  name: string;
  isHeldOut: boolean;
  /** Of its image, a short way in front of it. */
  corners: number[][];
  viewpoint: Viewpoint;
}

export interface Session extends TakeFacts {
  fileName: string;
  /** Whether `take.vgs` holds the frames. */
  isCoded: boolean;
  /** The frame at which `sound` starts, if there is any. */
  soundStart: number | null;
  hasSkeleton: boolean;
  cameras: RigCamera[];
  whyNoCameras: string;
  /** Of an avatar: by joint, the degrees that it is turned about its X, Y and Z. */
  pose: Record<string, number[]> | null;
  edit: {
    values: EditValues;
    notes: string[];
    /** Whether the edits move the take in space or time, and whether that is shown. */
    canStage: boolean;
    isStaged: boolean;
  };
}

/** By the keys of the edit file. */
export type EditValues = Record<string, unknown>;

export interface PathKey {
  seconds: number;
  viewpoint: Viewpoint;
  frame: number;
}

/** What the user has placed. The server holds it, so that a reload loses nothing. */
export interface Placed {
  /** The low corner, then the high one. */
  crop: number[] | null;
  keys: PathKey[];
  path: number[][];
}

export async function request(path: string, body?: object, method = "POST"): Promise<Response> {
  const sent = body && { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, sent).catch(() => {
    throw new PlayerError("The viewer has stopped: start it again in the terminal.");
  });
  if (!response.ok) throw new PlayerError(await response.text());
  return response;
}

export async function requestJson<T>(path: string, body?: object, method?: string): Promise<T> {
  return (await request(path, body, method)).json();
}

/** The count and the SH degree, then each of a PLY's arrays, all in 32 bits. */
export async function requestSplats(path: string): Promise<PackedFrame> {
  const buffer = await (await request(path)).arrayBuffer();
  const [count, shDegree] = new Uint32Array(buffer, 0, 2);
  let offset = 8;
  const [means, logScales, quatsWxyz, opacityLogits, sh] = [3, 3, 4, 1, 3 * coefficientCount(shDegree)].map((width) => {
    const array = new Float32Array(buffer, offset, width * count);
    offset += array.byteLength;
    return array;
  });
  const frame = newPackedFrame(count, shDegree);
  packSplats({ count, shDegree, means: new Float64Array(means), logScales, quatsWxyz, opacityLogits, sh }, 0, frame);
  return frame;
}
