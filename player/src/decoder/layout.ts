/** The integer codes that a decoder keeps for each splat. docs/vgs-format.md is the specification. */

export const VERSION = 2;
export const MAX_SPLATS = 0x200_0000;
export const MAX_FRAME_NUMBER = 0x7fff_ffff;
export const MAX_GROUP_FRAMES = 1024;
export const MAX_LEVEL = 15;
export const MAX_SH_DEGREE = 3;

/** The index of each plane. Each SH band has two from COLOUR on: luma, then chroma. */
export const NODE = 0;
export const LEVELS = 1;
export const POSITION = 5;
export const ROTATION = 6;
export const SIZE = 7;
export const OPACITY = 8;
export const COLOUR = 9;

/** The codes that stand for 1. */
export const ATTR_ONE = 512;
export const ROTATION_ONE = 2048;
export const NODE_ROTATION_ONE = 256;
export const STRAIN_ONE = 16384;
export const MIN_SIZE = 0.125;

/** Translation, strain and rotation. */
export const NODE_WIDTHS = [3, 9, 4];

export interface Plane {
  index: number;
  width: number;
  /** Which of the four levels sets each splat's step. Without one, the step is 1. */
  level: number | null;
  /** In quarters: how far the prediction for the next birth moves towards this one's code. */
  follow: number;
}

export function planesOf(shDegree: number): Plane[] {
  const planes: [number, number | null, number][] = [[1, null, 4]];
  for (let level = 0; level < 4; level++) planes.push([1, null, 0]);
  planes.push([3, 1, 4], [3, 2, 0], [3, 0, 0], [1, 0, 1]);
  for (let band = 0; band <= shDegree; band++) {
    planes.push([2 * band + 1, 3, band ? 0 : 1], [4 * band + 2, 3, band ? 0 : 1]);
  }
  return planes.map(([width, level, follow], index) => ({ index, width, level, follow }));
}

export const coefficientCount = (shDegree: number): number => (shDegree + 1) * (shDegree + 1);
