/** The start of a group: its checksum, its grid and its table of frames. */

import { check } from "./errors.ts";
import { type GroupEntry, hasChecksum, textOf, viewOf } from "./header.ts";
import { MAX_SPLATS, VERSION } from "./layout.ts";

const PREFIX_BYTES = 20;
const TABLE_START = PREFIX_BYTES + 48;
const ENTRY_BYTES = 20;
const MAX_GRID_VALUE = 1e30;

const ID_KINDS = ["none", "stored", "counted"] as const;

export interface Grid {
  origin: number[];
  unit: number;
  logSize: number;
}

export interface FrameEntry {
  number: number;
  splats: number;
  births: number;
  nodes: number;
  /** Of its bytes, within the group. */
  start: number;
  end: number;
}

export interface GroupHead {
  version: number;
  shDegree: number;
  ids: (typeof ID_KINDS)[number];
  grid: Grid;
  /** Of a node's translation, strain and rotation. */
  nodeSteps: number[];
  frames: FrameEntry[];
}

export const headBytes = (entry: GroupEntry): number => TABLE_START + ENTRY_BYTES * entry.frames.length;

/** Every count is checked here, before a decoder allocates by it. */
export function readGroupHead(bytes: Uint8Array, entry: GroupEntry, shDegree: number): GroupHead {
  check(bytes.length >= headBytes(entry), "it is cut short");
  const view = viewOf(bytes);
  const version = view.getUint32(4, true);
  const isGroup = textOf(bytes.subarray(0, 4)) === "VGSG" && version >= 1 && version <= VERSION;
  check(isGroup, `it is not a group of version 1 to ${VERSION}`);
  const isListed =
    Number(view.getBigUint64(8, true)) === entry.bytes - PREFIX_BYTES &&
    view.getUint8(20) === shDegree &&
    view.getUint16(22, true) === entry.frames.length;
  check(isListed && view.getUint8(21) < ID_KINDS.length, "it is not the group that the header lists");
  const [x, y, z, unit, logSize] = [24, 32, 40, 48, 56].map((at) => view.getFloat64(at, true));
  check(unit > 0 && Math.hypot(x, y, z, unit, logSize) < MAX_GRID_VALUE, "its grid is impossible");
  return {
    version,
    shDegree,
    ids: ID_KINDS[view.getUint8(21)],
    grid: { origin: [x, y, z], unit, logSize },
    nodeSteps: [view.getUint16(64, true), view.getUint16(66, true), 1],
    frames: readFrames(view, entry),
  };
}

function readFrames(view: DataView, entry: GroupEntry): FrameEntry[] {
  let before = { splats: 0, nodes: 0, end: headBytes(entry) };
  const frames = entry.frames.map((listed, index) => {
    const field = (at: number) => view.getUint32(TABLE_START + ENTRY_BYTES * index + at, true);
    const [number, splats, births, nodes, size] = [0, 4, 8, 12, 16].map(field);
    const isPossible =
      number === listed &&
      splats === entry.splats[index] &&
      births <= splats &&
      splats <= before.splats + births &&
      before.nodes <= nodes &&
      nodes <= Math.min(MAX_SPLATS, before.nodes + births);
    check(isPossible, "its counts are impossible");
    const frame = { number, splats, births, nodes, start: before.end, end: before.end + size };
    before = frame;
    return frame;
  });
  check(before.end === entry.bytes, "its counts are impossible");
  return frames;
}

export function checkWholeGroup(bytes: Uint8Array): void {
  check(hasChecksum(bytes.subarray(PREFIX_BYTES), viewOf(bytes).getUint32(16, true)), "its checksum is wrong");
}
