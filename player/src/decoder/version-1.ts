/** Parses the frames of a version 1 group: integer planes, as one zstd frame of zigzag varints. */

import { Decompress } from "fzstd";
import { check, DamagedData } from "./errors.ts";
import type { Plane } from "./layout.ts";
import { type PlaneReader, Sparse } from "./plane-reader.ts";
import type { Table } from "./table.ts";

const VARINT_BYTES = 5;

function decompressed(bytes: Uint8Array, mostBytes: number): Uint8Array {
  const blocks: Uint8Array[] = [];
  let size = 0;
  try {
    new Decompress((block) => {
      size += block.length;
      check(size <= mostBytes, "a frame is too long");
      blocks.push(block.slice());
    }).push(bytes, true);
  } catch {
    throw new DamagedData("a frame cannot be decompressed");
  }
  const data = new Uint8Array(size);
  for (const block of blocks.reverse()) {
    size -= block.length;
    data.set(block, size);
  }
  return data;
}

export class Version1Reader implements PlaneReader {
  private data: Uint8Array = new Uint8Array(0);
  private offset = 0;
  private readonly found = new Sparse();

  constructor(private readonly table: Table) {}

  startFrame(bytes: Uint8Array, births: number, mostValues: number): void {
    this.data = decompressed(bytes, 2 * VARINT_BYTES * mostValues);
    this.offset = 0;
    this.need(births); // so that a false count allocates nothing
  }

  finishFrame(): void {
    check(this.offset === this.data.length, "a frame holds more than its counts allow");
  }

  deadRows(count: number): Int32Array {
    if (!this.table.count) return new Int32Array(0);
    const found = this.plane(this.table.count, 1);
    const rows = found.rows.subarray(0, found.count).filter((_, at) => found.values[at] !== 0);
    check(rows.length === count, "its births and deaths do not add up");
    return rows;
  }

  survivors(plane: Plane): Sparse {
    return this.plane(this.table.count, plane.width);
  }

  nodePart(_: number, nodes: number, width: number): Int32Array {
    return this.plane(nodes, width).dense(nodes * width);
  }

  births(plane: Plane, firstRow: number): Sparse {
    return this.plane(this.table.count - firstRow, plane.width);
  }

  storedIds(count: number): BigInt64Array {
    this.need(8 * count);
    const bytes = new Uint8Array(8 * count);
    for (let byte = 0; byte < 8; byte++) {
      for (let row = 0; row < count; row++) bytes[8 * row + byte] = this.data[this.offset++];
    }
    return new BigInt64Array(bytes.buffer);
  }

  private need(bytes: number): void {
    check(this.offset + bytes <= this.data.length, "a frame ends too early");
  }

  private number(): number {
    for (let number = 0, shift = 0; ; shift += 7) {
      check(this.offset < this.data.length && shift < 7 * VARINT_BYTES, "a frame ends too early");
      const byte = this.data[this.offset++];
      number |= (byte & 127) << shift;
      if (byte < 128) return number >>> 0;
    }
  }

  private plane(rowCount: number, width: number): Sparse {
    const [entries, count] = [rowCount * width, this.number()];
    check(count <= entries, "a frame holds more values than splats");
    this.need(count);
    this.found.reserve(count);
    const { rows, indices, values } = this.found;
    for (let at = 0, index = -1; at < count; at++) {
      index += count === entries ? 1 : this.number() + 1;
      check(index < entries, "a frame changes a splat that is not there");
      indices[at] = index;
      rows[at] = index / width;
    }
    for (let at = 0; at < count; at++) {
      const number = this.number();
      values[at] = (number >>> 1) ^ -(number & 1);
    }
    this.found.count = count;
    return this.found;
  }
}
