/** Real spherical harmonics, in the order and signs of 3DGS. The order of operations fixes the results' bits. */

import { coefficientCount } from "./layout.ts";

export const DC = 0.28209479177387814;
const BAND_1 = 0.4886025119029199;
const BAND_2 = [1.0925484305920792, 0.31539156525252005, 0.5462742152960396];
const BAND_3 = [0.5900435899266435, 2.890611442640554, 0.4570457994644658, 0.3731763325901154, 1.445305721320277];

function directionalTerms(x: number, y: number, z: number, degree: number, terms: Float64Array): void {
  terms[0] = -BAND_1 * y;
  terms[1] = BAND_1 * z;
  terms[2] = -BAND_1 * x;
  if (degree < 2) return;
  const [xx, yy, zz] = [x * x, y * y, z * z];
  terms[3] = BAND_2[0] * x * y;
  terms[4] = -BAND_2[0] * y * z;
  terms[5] = BAND_2[1] * (3 * zz - 1);
  terms[6] = -BAND_2[0] * x * z;
  terms[7] = BAND_2[2] * (xx - yy);
  terms[8] = -BAND_3[0] * y * (3 * xx - yy);
  terms[9] = BAND_3[1] * x * y * z;
  terms[10] = -BAND_3[2] * y * (5 * zz - 1);
  terms[11] = BAND_3[3] * z * (5 * zz - 3);
  terms[12] = -BAND_3[2] * x * (5 * zz - 1);
  terms[13] = BAND_3[4] * z * (xx - yy);
  terms[14] = -BAND_3[0] * x * (xx - 3 * yy);
}

/** Half of Lebedev's 26 points, each with the weighted terms there. */
const SPHERE_RULE = Array.from({ length: 13 }, (_, index) => {
  const corner = [9, 3, 1].map((place) => (Math.floor((14 + index) / place) % 3) - 1);
  const axes = corner.filter(Boolean).length;
  const [x, y, z] = corner.map((part) => part / Math.sqrt(axes));
  const weight = 8 * Math.PI * [1 / 21, 4 / 105, 9 / 280][axes - 1];
  const terms = new Float64Array(15);
  directionalTerms(x, y, z, 3, terms);
  return { x, y, z, own: terms.map((term) => weight * term) };
});

/** The values of one node's matrices: 9 for band 1, then 25, then 49. */
export const matrixSize = (degree: number): number => [0, 9, 34, 83][degree];

/** For each unit quaternion and band, [coefficient on the stage, coefficient in the node's frame]. */
export function shRotations(quaternions: Float64Array, degree: number): Float32Array {
  const matrices = new Float64Array((quaternions.length / 4) * matrixSize(degree));
  const rotated = new Float64Array(coefficientCount(3));
  for (let node = 0; degree && 4 * node < quaternions.length; node++) {
    const w = quaternions[4 * node];
    const i = quaternions[4 * node + 1];
    const j = quaternions[4 * node + 2];
    const k = quaternions[4 * node + 3];
    for (const { x, y, z, own } of SPHERE_RULE) {
      directionalTerms(
        (1 - 2 * (j * j + k * k)) * x + 2 * (i * j - w * k) * y + 2 * (i * k + w * j) * z,
        2 * (i * j + w * k) * x + (1 - 2 * (i * i + k * k)) * y + 2 * (j * k - w * i) * z,
        2 * (i * k - w * j) * x + 2 * (j * k + w * i) * y + (1 - 2 * (i * i + j * j)) * z,
        degree,
        rotated,
      );
      for (let band = 1, at = node * matrixSize(degree); band <= degree; band++) {
        const first = band * band - 1;
        for (let to = first; to <= first + 2 * band; to++) {
          for (let from = first; from <= first + 2 * band; from++) matrices[at++] += own[from] * rotated[to];
        }
      }
    }
  }
  return new Float32Array(matrices);
}
