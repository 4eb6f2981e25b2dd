/** The order of a version 2 frame's planes, and their contexts, which adapt through a group. */

import { check } from "./errors.ts";
import { type Plane, POSITION } from "./layout.ts";
import { type PlaneReader, Sparse } from "./plane-reader.ts";
import { BITS_SET, newModel, RansDecoder, type RowContexts } from "./rans-decoder.ts";
import type { Table } from "./table.ts";

const SHAPE_PLANES = 4;
const COLOUR_LEVEL = 3;
/** Of each plane from position on, in the two masks side by side. The two highest bands share theirs. */
const MASK_BITS = [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 9, 10];

/** A splat's class by its activity: twice its planes that are known to change in this frame, plus its history. */
const [SHAPE_CLASSES, COLOUR_CLASSES, VALUE_CLASSES] = [
  [1, 2, 4],
  [3, 6, 10],
  [5, 9, 14],
].map((bounds) => Uint8Array.from({ length: 32 }, (_, activity) => bounds.filter((bound) => bound <= activity).length));

export class Version2Reader implements PlaneReader {
  private decoder = new RansDecoder(new Uint8Array(0));
  private frame = { size: 0, births: 0 };
  private readonly models = new Map<string, Uint16Array>();
  private readonly found = new Sparse();
  private everyRow = new Int32Array(0);
  private zeros = new Uint8Array(0);
  private classes = new Uint8Array(0);
  private masks = new Uint16Array(0);
  private flagged = new Int32Array(0);
  /** The rows whose colour changes. */
  private recoloured = new Int32Array(0);

  constructor(private readonly table: Table) {}

  startFrame(bytes: Uint8Array, births: number): void {
    check(bytes.length >= births, "a frame ends too early"); // so that a false count allocates nothing
    this.decoder = new RansDecoder(bytes);
    this.frame = { size: bytes.length, births };
  }

  finishFrame(): void {
    const { size, births } = this.frame;
    check(size === Math.max(this.decoder.bytesRead, births), "a frame's length does not fit its counts");
  }

  deadRows(count: number): Int32Array {
    return count ? this.rowList("deaths", count) : new Int32Array(0);
  }

  nodePart(part: number, nodes: number, width: number): Int32Array {
    return this.matrix(`nodes ${part}`, nodes, width);
  }

  survivors(plane: Plane): Sparse {
    if (plane.level === null) return this.listed(plane);
    if (plane.index === POSITION) this.readMasks();
    const order = plane.index - POSITION;
    const among = order < SHAPE_PLANES ? this.everyRow.subarray(0, this.table.count) : this.recoloured;
    return this.plane(`survivors ${plane.index}`, this.rowsWith(MASK_BITS[order], among, plane.level), plane.width);
  }

  births(plane: Plane, firstRow: number): Sparse {
    const contexts = this.allRows(this.table.count - firstRow);
    contexts.levels = this.table.exponents[plane.level ?? 0].subarray(firstRow);
    return this.plane(`births ${plane.index}`, contexts, plane.width);
  }

  storedIds(count: number): BigInt64Array {
    const halves = new Int32Array(2 * count);
    for (const half of [0, 1]) {
      const steps = this.matrix(`ids ${half}`, count, 1);
      for (let row = 0, sum = 0; row < count; row++) {
        sum = (sum + steps[row]) | 0;
        halves[2 * row + half] = sum;
      }
    }
    return new BigInt64Array(halves.buffer);
  }

  private readMasks(): void {
    const { count, history, exponents } = this.table;
    const every = this.allRows(count);
    const { masks, classes } = this;
    masks.fill(0);
    for (let row = 0; row < count; row++) classes[row] = SHAPE_CLASSES[history[row]];
    this.readMask("shape mask", { ...every, levels: exponents[0], classes }, 0);
    const coloured = this.rowsWith(SHAPE_PLANES, every.rows.subarray(0, count), COLOUR_LEVEL);
    const rows = coloured.rows.slice(0, coloured.count);
    for (let at = 0; at < rows.length; at++) {
      const row = rows[at];
      classes[row] = COLOUR_CLASSES[2 * BITS_SET[masks[row] & 15] + history[row]];
    }
    this.readMask("colour mask", coloured, SHAPE_PLANES + 1);
    this.recoloured = rows;
    for (let row = 0; row < count; row++) {
      const changes = BITS_SET[masks[row] & 15] + BITS_SET[masks[row] >> 5];
      classes[row] = VALUE_CLASSES[2 * changes + history[row]];
      history[row] = changes;
    }
  }

  private readMask(name: string, contexts: RowContexts, shift: number): void {
    const { masks } = this;
    const { count, rows, values } = this.plane(name, contexts, 1, "mask");
    for (let at = 0; at < count; at++) masks[rows[at]] |= (values[at] & (shift ? 63 : 31)) << shift;
  }

  private rowsWith(bit: number, among: Int32Array, level: number): RowContexts {
    const { masks, flagged, classes } = this;
    let count = 0;
    for (let at = 0; at < among.length; at++) {
      flagged[count] = among[at];
      count += (masks[among[at]] >> bit) & 1;
    }
    return { count, rows: flagged, levels: this.table.exponents[level], classes };
  }

  /** A plane of one column that is nearly all zeros. */
  private listed(plane: Plane): Sparse {
    const [count] = this.matrix("count", 1, 1);
    check(count >= 0 && count <= this.table.count, "a frame holds more values than splats");
    const rows = this.rowList(`skips ${plane.index}`, count);
    const values = this.matrix(`listed ${plane.index}`, count, 1);
    this.found.rows.set(rows);
    this.found.indices.set(rows);
    this.found.values.set(values);
    this.found.count = count;
    return this.found;
  }

  private rowList(name: string, count: number): Int32Array {
    const rows = this.matrix(name, count, 1);
    for (let at = 0, row = -1; at < count; at++) {
      row += rows[at] + 1;
      check(rows[at] >= 0 && row < this.table.count, "a frame changes a splat that is not there");
      rows[at] = row;
    }
    return rows;
  }

  private matrix(name: string, rows: number, width: number): Int32Array {
    return this.plane(name, this.allRows(rows), width, "matrix").dense(rows * width);
  }

  private plane(name: string, contexts: RowContexts, width: number, kind?: "matrix" | "mask"): Sparse {
    const model = this.models.get(name) ?? newModel(kind === "matrix");
    this.models.set(name, model);
    this.decoder.readPlane(model, contexts, width, kind === "mask", this.found);
    check(this.decoder.bytesRead <= this.frame.size, "a frame ends too early");
    return this.found;
  }

  private allRows(count: number): RowContexts {
    if (this.everyRow.length < count) {
      this.zeros = new Uint8Array(count + (count >> 3));
      this.classes = this.zeros.slice();
      this.masks = new Uint16Array(this.zeros.length);
      this.flagged = new Int32Array(this.zeros.length);
      this.everyRow = new Int32Array(this.zeros.length).map((_, row) => row);
    }
    return { count, rows: this.everyRow, levels: this.zeros, classes: this.zeros };
  }
}
