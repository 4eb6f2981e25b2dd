/** The decoder's state, and its integer updates from frame to frame. Each plane has an array of its own. */

import { check } from "./errors.ts";
import { LEVELS, MAX_LEVEL, NODE, NODE_ROTATION_ONE, NODE_WIDTHS, type Plane, POSITION, STRAIN_ONE } from "./layout.ts";
import type { Sparse } from "./plane-reader.ts";

type Codes = Int16Array | Int32Array;
type Column = Codes | Uint8Array | BigInt64Array;

const HISTORY_AT_BIRTH = 4;

const clampedLevel = (level: number) => Math.min(Math.max(level, 0), MAX_LEVEL);

export class Table {
  count = 0;
  nodeCount = 0;
  codes: Codes[];
  /** For each of the four levels, the exponent of each splat's step. */
  exponents: Uint8Array[] = [0, 1, 2, 3].map(() => new Uint8Array(0));
  /** How many planes changed each splat in the frame before. */
  history: Uint8Array = new Uint8Array(0);
  ids: BigInt64Array = new BigInt64Array(0);
  /** Translations, strains and rotations. */
  nodes: Int32Array[] = NODE_WIDTHS.map(() => new Int32Array(0));

  constructor(readonly planes: Plane[]) {
    this.codes = planes.map(({ index }) => new (index === NODE || index === POSITION ? Int32Array : Int16Array)(0));
  }

  private updateColumns(update: <T extends Column>(column: T, width: number) => T): void {
    this.codes = this.codes.map((codes, index) => update(codes, this.planes[index].width));
    this.exponents = this.exponents.map((exponents) => update(exponents, 1));
    this.history = update(this.history, 1);
    this.ids = update(this.ids, 1);
  }

  remove(dead: Int32Array): void {
    this.updateColumns((column, width) => {
      for (let at = 0; at < dead.length; at++) {
        const end = at + 1 < dead.length ? dead[at + 1] : this.count;
        column.copyWithin((dead[at] - at) * width, (dead[at] + 1) * width, end * width);
      }
      return column;
    });
    this.count -= dead.length;
  }

  append(births: number, nodeCount: number): void {
    const [first, count] = [this.count, this.count + births];
    this.updateColumns((column, width) => {
      if (column.length < count * width) return grown(column, first * width, (count + (count >> 4)) * width);
      const size = column.BYTES_PER_ELEMENT * width;
      new Uint8Array(column.buffer).fill(0, first * size, count * size);
      return column;
    });
    this.history.fill(HISTORY_AT_BIRTH, first, count);
    this.nodes = this.nodes.map((part, index) => grown(part, part.length, nodeCount * NODE_WIDTHS[index]));
    for (let node = this.nodeCount; node < nodeCount; node++) this.nodes[2][4 * node] = NODE_ROTATION_ONE;
    [this.count, this.nodeCount] = [count, nodeCount];
  }

  /** Adds each value times its splat's step. The changes' rows count from `firstRow`. */
  add(plane: Plane, changes: Sparse, firstRow = 0): void {
    const { count, rows, indices, values } = changes;
    const codes = this.codes[plane.index].subarray(firstRow * plane.width);
    if (plane.level !== null) {
      const exponents = this.exponents[plane.level].subarray(firstRow);
      for (let at = 0; at < count; at++) codes[indices[at]] += values[at] << exponents[rows[at]];
      return;
    }
    for (let at = 0; at < count; at++) codes[indices[at]] += values[at];
    if (plane.index === NODE) return;
    const shape = this.codes[LEVELS];
    const changed = plane.index - LEVELS;
    for (const level of changed ? [changed] : [0, 1, 2, 3]) {
      const [exponents, offsets] = [this.exponents[level], this.codes[LEVELS + level]];
      for (let at = 0; at < count; at++) {
        const row = firstRow + rows[at];
        exponents[row] = clampedLevel(shape[row] + (level && offsets[row]));
      }
    }
  }

  addPredictions({ index, width, follow }: Plane, firstRow: number): void {
    const codes = this.codes[index];
    for (let column = 0; follow && column < width; column++) {
      let prediction = 0;
      for (let at = firstRow * width + column; at < this.count * width; at += width) {
        codes[at] += prediction;
        prediction = follow === 4 ? codes[at] : prediction + (((codes[at] - prediction) * follow) >> 2);
      }
    }
  }

  addToNodes(part: number, changes: Int32Array, step: number): void {
    const values = this.nodes[part];
    for (let at = 0; at < changes.length; at++) values[at] += Math.imul(changes[at], step);
  }

  checkNodes(): void {
    const { count, nodeCount } = this;
    const nodeOf = this.codes[NODE] as Int32Array;
    let row = 0;
    while (row < count && nodeOf[row] >>> 0 < nodeCount) row++;
    check(row === count, "a splat follows a node that is not there");
  }

  /** Doubles hold these sums exactly. */
  move(): void {
    const [nodeOf, positions] = [this.codes[NODE] as Int32Array, this.codes[POSITION] as Int32Array];
    const [translations, strains] = this.nodes;
    const centres = this.centres();
    for (let row = 0, count = this.count; row < count; row++) {
      const node = nodeOf[row];
      const x = positions[3 * row] - centres[4 * node];
      const y = positions[3 * row + 1] - centres[4 * node + 1];
      const z = positions[3 * row + 2] - centres[4 * node + 2];
      for (let axis = 0, at = 9 * node; axis < 3; axis++, at += 3) {
        const strained = strains[at] * x + strains[at + 1] * y + strains[at + 2] * z;
        positions[3 * row + axis] += translations[3 * node + axis] + Math.floor(strained / STRAIN_ONE + 0.5);
      }
    }
  }

  /** Four values a node: the centre, and the count of its splats. */
  private centres(): Float64Array {
    const [nodeOf, positions] = [this.codes[NODE] as Int32Array, this.codes[POSITION] as Int32Array];
    const sums = new Float64Array(4 * this.nodeCount);
    for (let row = 0, count = this.count; row < count; row++) {
      const at = 4 * nodeOf[row];
      sums[at] += positions[3 * row];
      sums[at + 1] += positions[3 * row + 1];
      sums[at + 2] += positions[3 * row + 2];
      sums[at + 3] += 1;
    }
    for (let at = 0; at < sums.length; at += 4) {
      for (let axis = 0; axis < 3; axis++) sums[at + axis] = Math.floor(sums[at + axis] / (sums[at + 3] || 1));
    }
    return sums;
  }
}

function grown<T extends Column>(column: T, kept: number, length: number): T {
  const larger = new (column.constructor as new (length: number) => T)(length);
  new Uint8Array(larger.buffer).set(new Uint8Array(column.buffer, 0, kept * column.BYTES_PER_ELEMENT));
  return larger;
}
