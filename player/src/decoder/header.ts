/** The start of a `.vgs`: its prefix, and the header that lists its groups. */

import { buf as crc32 } from "crc-32";
import { PlayerError } from "./errors.ts";
import { MAX_FRAME_NUMBER, MAX_GROUP_FRAMES, MAX_SH_DEGREE, MAX_SPLATS, VERSION } from "./layout.ts";

const PREFIX_BYTES = 16;
const MAX_HEADER_BYTES = 2 ** 26;

export interface GroupEntry {
  frames: number[];
  splats: number[];
  /** Its first byte in the file. */
  start: number;
  bytes: number;
}

export interface Header {
  name: string;
  fps: number;
  shDegree: number;
  groups: GroupEntry[];
}

/** Gives fewer bytes only where the file ends. */
export type Read = (start: number, end: number) => Promise<Uint8Array>;

export const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
export const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);
export const hasChecksum = (bytes: Uint8Array, checksum: number): boolean => crc32(bytes) >>> 0 === checksum;

const damaged = () => new PlayerError("The take's header is damaged or cut short: copy or export it again.");

export async function readHeader(read: Read): Promise<Header> {
  const prefix = await read(0, PREFIX_BYTES);
  const magic = textOf(prefix.subarray(0, 4));
  if (magic === "VFGS") throw new PlayerError("This is The4DScanner's .vgs, an unrelated format of the same name.");
  if (magic !== "VGSF") throw new PlayerError("This is not a .vgs file, or its start is missing.");
  if (prefix.length < PREFIX_BYTES) throw damaged();
  const [version, size, checksum] = [4, 8, 12].map((at) => viewOf(prefix).getUint32(at, true));
  if (version > VERSION) {
    throw new PlayerError(`The take is of format version ${version}, and this player reads ${VERSION}: upgrade it.`);
  }
  if (!version || !size || size > MAX_HEADER_BYTES) throw damaged();
  const text = await read(PREFIX_BYTES, PREFIX_BYTES + size);
  if (text.length < size || !hasChecksum(text, checksum)) throw damaged();
  try {
    return parsed(textOf(text), PREFIX_BYTES + size);
  } catch {
    throw damaged();
  }
}

const isCount = (value: number, most: number) => Number.isInteger(value) && value >= 0 && value <= most;

function parsed(json: string, firstByte: number): Header {
  const { name, fps, sh_degree: shDegree, groups } = JSON.parse(json) as Header & { sh_degree: number };
  let [start, lastFrame] = [firstByte, -1];
  let isValid = typeof name === "string" && Number.isFinite(fps) && fps > 0 && isCount(shDegree, MAX_SH_DEGREE);
  for (const group of groups) {
    const { frames, splats, bytes } = group;
    isValid &&= frames.length > 0 && frames.length <= MAX_GROUP_FRAMES && splats.length === frames.length;
    isValid &&= isCount(bytes, Number.MAX_SAFE_INTEGER) && splats.every((count) => isCount(count, MAX_SPLATS));
    for (const frame of frames) {
      isValid &&= isCount(frame, MAX_FRAME_NUMBER) && frame > lastFrame;
      lastFrame = frame;
    }
    group.start = start;
    start += bytes;
  }
  if (!isValid || !groups.length) throw damaged();
  return { name, fps, shDegree, groups };
}
