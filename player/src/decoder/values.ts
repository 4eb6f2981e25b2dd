/** Converts the table's codes to splats, with the same operations in the same order as the Python decoder. */

import type { GroupHead } from "./group.ts";
import {
  ATTR_ONE,
  COLOUR,
  coefficientCount,
  MIN_SIZE,
  NODE,
  OPACITY,
  POSITION,
  ROTATION,
  ROTATION_ONE,
  SIZE,
} from "./layout.ts";
import { matrixSize, shRotations } from "./sh.ts";
import type { Table } from "./table.ts";

const OPPONENT_SCALES = Float32Array.from([3, 2, 6], (squares) => 1 / Math.sqrt(squares) / ATTR_ONE);

/** The values of a standard 3DGS PLY: metres, Y up. */
export interface Splats {
  count: number;
  shDegree: number;
  means: Float64Array;
  logScales: Float32Array;
  quatsWxyz: Float32Array;
  opacityLogits: Float32Array;
  /** [splat, coefficient, red green blue]. */
  sh: Float32Array;
}

export function newSplats(count: number, shDegree: number): Splats {
  return {
    count,
    shDegree,
    means: new Float64Array(3 * count),
    logScales: new Float32Array(3 * count),
    quatsWxyz: new Float32Array(4 * count),
    opacityLogits: new Float32Array(count),
    sh: new Float32Array(3 * coefficientCount(shDegree) * count),
  };
}

function unitQuaternions(codes: Int32Array): Float64Array {
  const units = Float64Array.from(codes);
  for (let at = 0; at < units.length; at += 4) {
    const [w, x, y, z] = [units[at], units[at + 1], units[at + 2], units[at + 3]];
    const length = Math.sqrt(w * w + x * x + y * y + z * z);
    if (!length) units[at] = 1;
    else for (let part = at; part < at + 4; part++) units[part] /= length;
  }
  return units;
}

/** For the frame that the table holds now. */
export class SplatValues {
  private readonly rotations: Float64Array;
  private readonly matrices: Float32Array;

  constructor(
    private readonly table: Table,
    private readonly head: GroupHead,
  ) {
    this.rotations = unitQuaternions(table.nodes[2]);
    this.matrices = shRotations(this.rotations, head.shDegree);
  }

  /** Fills `out` with its count of splats, from row `first` on. */
  decode(first: number, out: Splats): Splats {
    this.shapes(first, out);
    for (let band = 0; band <= out.shDegree; band++) this.colours(band, first, out);
    if (out.shDegree) this.rotateBand1(first, out);
    for (let band = 2; band <= out.shDegree; band++) this.rotateBand(band, first, out);
    return out;
  }

  private shapes(first: number, { count, means, logScales, quatsWxyz, opacityLogits }: Splats): void {
    const { rotations } = this;
    const { codes } = this.table;
    const { unit, logSize } = this.head.grid;
    const origin = Float64Array.from(this.head.grid.origin);
    const [nodeOf, positions] = [codes[NODE], codes[POSITION]] as Int32Array[];
    const [turns, sizes, opacities] = [codes[ROTATION], codes[SIZE], codes[OPACITY]] as Int16Array[];
    for (let at = 0, row = first; at < count; at++, row++) {
      for (let axis = 0; axis < 3; axis++) {
        means[3 * at + axis] = origin[axis] + positions[3 * row + axis] * unit;
        const size = MIN_SIZE + Math.max(sizes[3 * row + axis], 0) / ATTR_ONE;
        logScales[3 * at + axis] = logSize + (size - 0.5 / size);
      }
      const x = turns[3 * row] / ROTATION_ONE;
      const y = turns[3 * row + 1] / ROTATION_ONE;
      const z = turns[3 * row + 2] / ROTATION_ONE;
      const k = 2 / (1 + (x * x + y * y + z * z));
      const node = 4 * nodeOf[row];
      const aw = rotations[node];
      const ax = rotations[node + 1];
      const ay = rotations[node + 2];
      const az = rotations[node + 3];
      quatsWxyz[4 * at] = aw * (k - 1) - ax * (k * x) - ay * (k * y) - az * (k * z);
      quatsWxyz[4 * at + 1] = aw * (k * x) + ax * (k - 1) + ay * (k * z) - az * (k * y);
      quatsWxyz[4 * at + 2] = aw * (k * y) - ax * (k * z) + ay * (k - 1) + az * (k * x);
      quatsWxyz[4 * at + 3] = aw * (k * z) + ax * (k * y) - ay * (k * x) + az * (k - 1);
      opacityLogits[at] = opacities[row] / ATTR_ONE;
    }
  }

  /** In the node's frame. */
  private colours(band: number, first: number, { count, shDegree, sh }: Splats): void {
    const [lumas, chromas] = this.table.codes.slice(COLOUR + 2 * band) as Int16Array[];
    const [width, stride] = [2 * band + 1, 3 * coefficientCount(shDegree)];
    const [lumaScale, orangeScale, purpleScale] = OPPONENT_SCALES;
    for (let k = 0; k < width; k++) {
      for (
        let at = 0, code = first * width + k, to = 3 * (band * band + k);
        at < count;
        at++, code += width, to += stride
      ) {
        const luma = Math.fround(lumas[code] * lumaScale);
        const orange = Math.fround(chromas[2 * code] * orangeScale);
        const purple = Math.fround(chromas[2 * code + 1] * purpleScale);
        const magenta = Math.fround(luma + purple);
        sh[to] = magenta + orange;
        sh[to + 1] = Math.fround(luma - purple) - purple;
        sh[to + 2] = magenta - orange;
      }
    }
  }

  /** `rotateBand`, unrolled for the default degree. Adding 0 turns -0 into 0, as its sums do. */
  private rotateBand1(first: number, { count, shDegree, sh }: Splats): void {
    const { matrices: m } = this;
    const nodeOf = this.table.codes[NODE] as Int32Array;
    const [stride, perNode] = [3 * coefficientCount(shDegree), matrixSize(shDegree)];
    for (let at = 0; at < count; at++) {
      const entry = nodeOf[first + at] * perNode;
      const m0 = m[entry],
        m1 = m[entry + 1],
        m2 = m[entry + 2],
        m3 = m[entry + 3],
        m4 = m[entry + 4];
      const m5 = m[entry + 5],
        m6 = m[entry + 6],
        m7 = m[entry + 7],
        m8 = m[entry + 8];
      for (let to = at * stride + 3, end = to + 3; to < end; to++) {
        const a = sh[to];
        const b = sh[to + 3];
        const c = sh[to + 6];
        sh[to] = Math.fround(Math.fround(m0 * a) + Math.fround(m1 * b)) + Math.fround(m2 * c) + 0;
        sh[to + 3] = Math.fround(Math.fround(m3 * a) + Math.fround(m4 * b)) + Math.fround(m5 * c) + 0;
        sh[to + 6] = Math.fround(Math.fround(m6 * a) + Math.fround(m7 * b)) + Math.fround(m8 * c) + 0;
      }
    }
  }

  private rotateBand(band: number, first: number, { count, shDegree, sh }: Splats): void {
    const { matrices } = this;
    const nodeOf = this.table.codes[NODE] as Int32Array;
    const [width, stride, perNode] = [2 * band + 1, 3 * coefficientCount(shDegree), matrixSize(shDegree)];
    const [bandStart, own] = [matrixSize(band - 1), new Float32Array(3 * width)];
    for (let at = 0; at < count; at++) {
      let entry = nodeOf[first + at] * perNode + bandStart;
      let to = at * stride + 3 * band * band;
      for (let from = 0; from < own.length; from++) own[from] = sh[to + from];
      for (let k = 0; k < width; k++, to += 3) {
        let red = 0;
        let green = 0;
        let blue = 0;
        for (let from = 0; from < own.length; from += 3) {
          const weight = matrices[entry++];
          red = Math.fround(red + Math.fround(weight * own[from]));
          green = Math.fround(green + Math.fround(weight * own[from + 1]));
          blue = Math.fround(blue + Math.fround(weight * own[from + 2]));
        }
        sh[to] = red;
        sh[to + 1] = green;
        sh[to + 2] = blue;
      }
    }
  }
}
