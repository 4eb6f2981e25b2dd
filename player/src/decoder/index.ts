/** `volucap-player/decoder`: a `.vgs` as plain arrays, with no renderer and no workers. */

import { checkWholeGroup, readGroupHead } from "./group.ts";
import { GroupDecoder } from "./group-decoder.ts";
import { readHeader } from "./header.ts";
import { newSplats, type Splats, SplatValues } from "./values.ts";

export type { Splats };

export interface SplatFrame {
  number: number;
  splats: Splats;
  /** A splat keeps its id from frame to frame. Untracked frames have none. */
  ids: BigInt64Array | null;
}

/** Every frame, in order. A damaged file throws. */
export async function* decodeFrames(file: Blob): AsyncGenerator<SplatFrame> {
  const read = async (start: number, end: number) => new Uint8Array(await file.slice(start, end).arrayBuffer());
  const { groups, shDegree } = await readHeader(read);
  for (const entry of groups) {
    const bytes = await read(entry.start, entry.start + entry.bytes);
    const head = readGroupHead(bytes, entry, shDegree);
    checkWholeGroup(bytes);
    const decoder = new GroupDecoder(head);
    for (const { number, splats, start, end } of head.frames) {
      decoder.advance(bytes.subarray(start, end));
      yield {
        number,
        splats: new SplatValues(decoder.table, head).decode(0, newSplats(splats, shDegree)),
        ids: head.ids === "none" ? null : decoder.table.ids.slice(0, splats),
      };
    }
  }
}
