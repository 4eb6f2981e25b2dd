/** Decodes and packs frames, in the order that they are asked for. */

import { DamagedData } from "../decoder/errors.ts";
import type { GroupHead } from "../decoder/group.ts";
import { GroupDecoder } from "../decoder/group-decoder.ts";
import { newSplats, SplatValues } from "../decoder/values.ts";
import { newPackedFrame, type PackedFrame, packSplats } from "./packing.ts";

export interface DecodeRequest {
  /** With a group's first frame. */
  head?: GroupHead;
  bytes: Uint8Array;
  /** A frame on the way to another is not packed. */
  packs: boolean;
  spare?: ArrayBuffer;
}

export interface DecodeReply {
  frame?: PackedFrame;
  fault?: string;
  /** The frame is sound, but this device has no room for it. */
  isTooLarge?: boolean;
}

const BATCH = 2048; // splats whose values stay in the processor's cache

let decoder: GroupDecoder;

function packed({ table, head }: GroupDecoder, spare?: ArrayBuffer): PackedFrame {
  const frame = newPackedFrame(table.count, head.shDegree, spare);
  const [values, batch] = [new SplatValues(table, head), newSplats(BATCH, head.shDegree)];
  for (let first = 0; first < table.count; first += BATCH) {
    batch.count = Math.min(BATCH, table.count - first);
    packSplats(values.decode(first, batch), first, frame);
  }
  return frame;
}

function answer({ head, bytes, packs, spare }: DecodeRequest): DecodeReply {
  try {
    if (head) decoder = new GroupDecoder(head);
    decoder.advance(bytes);
    return packs ? { frame: packed(decoder, spare) } : {};
  } catch (error) {
    return { fault: (error as Error).message, isTooLarge: !(error instanceof DamagedData) };
  }
}

addEventListener("message", ({ data }: MessageEvent<DecodeRequest>) => {
  const reply = answer(data);
  postMessage(reply, { transfer: reply.frame ? [reply.frame.buffer] : [] });
});
