import type { Plane } from "./layout.ts";

/** The entries of a plane that are not 0, in order. Its arrays are reused, so it lasts until the next read. */
export class Sparse {
  count = 0;
  rows = new Int32Array(0);
  /** `row * width + column`. */
  indices = new Int32Array(0);
  values = new Int32Array(0);

  reserve(entries: number): void {
    if (this.rows.length >= entries) return;
    const size = entries + (entries >> 3);
    [this.rows, this.indices, this.values] = [new Int32Array(size), new Int32Array(size), new Int32Array(size)];
  }

  dense(entries: number): Int32Array {
    const dense = new Int32Array(entries);
    for (let at = 0; at < this.count; at++) dense[this.indices[at]] = this.values[at];
    return dense;
  }
}

/** Parses a group's frames. Its methods are called in the file's order, each once the table has the plane before. */
export interface PlaneReader {
  startFrame(bytes: Uint8Array, births: number, mostValues: number): void;
  deadRows(count: number): Int32Array;
  survivors(plane: Plane): Sparse;
  nodePart(part: number, nodes: number, width: number): Int32Array;
  /** Rows count from the first birth. */
  births(plane: Plane, firstRow: number): Sparse;
  storedIds(count: number): BigInt64Array;
  finishFrame(): void;
}
