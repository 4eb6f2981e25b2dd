/** The order of a version 2 frame's planes, and their contexts, which adapt through a group. */

import { check } from "./errors.ts";
import { type Plane, POSITION } from "./layout.ts";
import { type PlaneReader, Sparse } from "./plane-reader.ts";
import { newModel, RangeDecoder, type RowContexts } from "./range-decoder.ts";
import type { Table } from "./table.ts";

/** A splat's activity is twice the planes that have changed it in this frame, plus its history. */
const CLASS_OF_ACTIVITY = Uint8Array.from({ length: 256 }, (_, activity) => {
  return [2, 5, 10].filter((bound) => bound <= activity).length;
});
const CLASS_OF_HISTORY = CLASS_OF_ACTIVITY.map((_, history) => Math.min(history, 3));
const NO_CLASS = new Uint8Array(256);

export class Version2Reader implements PlaneReader {
  private decoder = new RangeDecoder(new Uint8Array(0));
  private frame = { size: 0, births: 0 };
  private readonly models = new Map<string, Int32Array>();
  private readonly found = new Sparse();
  private everyRow = new Int32Array(0);
  private zeros = new Uint8Array(0);
  private unused = new Uint8Array(0);
  private changedRows = new Int32Array(0);
  private activities = new Uint8Array(0);

  constructor(private readonly table: Table) {}

  startFrame(bytes: Uint8Array, births: number): void {
    check(bytes.length >= births, "a frame ends too early"); // so that a false count allocates nothing
    this.decoder = new RangeDecoder(bytes);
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
    if (plane.index === POSITION) this.readChangedRows();
    const { changedRows: rows, activities, table } = this;
    const contexts = {
      count: rows.length,
      rows,
      levels: table.exponents[plane.level],
      activities,
      classOfActivity: CLASS_OF_ACTIVITY,
    };
    const found = this.plane(`survivors ${plane.index}`, contexts, plane.width);
    if (plane.index === table.planes.length - 1) updateHistory(table.history, activities);
    return found;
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

  private readChangedRows(): void {
    const { count, history, exponents } = this.table;
    const contexts = this.allRows(count);
    Object.assign(contexts, {
      levels: exponents[0],
      activities: history.slice(0, count),
      classOfActivity: CLASS_OF_HISTORY,
    });
    const found = this.plane("changed", contexts, 1);
    this.changedRows = found.rows.slice(0, found.count);
    this.activities = history.slice(0, count);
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
    return this.plane(name, this.allRows(rows), width, true).dense(rows * width);
  }

  private plane(name: string, contexts: RowContexts, width: number, isMatrix = false): Sparse {
    const model = this.models.get(name) ?? newModel(isMatrix);
    this.models.set(name, model);
    this.decoder.readPlane(model, contexts, width, this.found);
    check(this.decoder.bytesRead <= this.frame.size, "a frame ends too early");
    return this.found;
  }

  private allRows(count: number): RowContexts {
    if (this.everyRow.length < count) {
      this.zeros = new Uint8Array(count + (count >> 3));
      this.unused = this.zeros.slice();
      this.everyRow = new Int32Array(this.zeros.length).map((_, row) => row);
    }
    return { count, rows: this.everyRow, levels: this.zeros, activities: this.unused, classOfActivity: NO_CLASS };
  }
}

function updateHistory(history: Uint8Array, activities: Uint8Array): void {
  for (let row = 0; row < activities.length; row++) history[row] = (activities[row] - history[row]) >> 1;
}
