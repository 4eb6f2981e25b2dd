/** Where to put a camera so that it shows the performer. */

import { Box3, MathUtils, Vector3 } from "three";

export const DEFAULT_FOV = 30;
const ELEVATION = MathUtils.degToRad(5);
const FILL = 0.8; // of the view's tighter side
const LIFT = 0.04; // of the subject's height, since the controls cover the view's foot
const OUTLIERS = 0.02;

/** A level camera. `fov` is in degrees, from top to bottom. */
export interface Viewpoint {
  position: number[];
  lookAt: number[];
  fov: number;
}

export const sizeOf = (box: Box3): number => Math.max(...box.getSize(new Vector3()).toArray()) || 1;

/** Without small, distant floaters. It is empty if there are no points. */
export function boundsOf(points: Vector3[]): Box3 {
  const core = new Box3();
  for (let axis = 0; points.length && axis < 3; axis++) {
    const sorted = Float32Array.from(points, (point) => point.getComponent(axis)).sort();
    const skipped = Math.floor(OUTLIERS * sorted.length);
    core.min.setComponent(axis, sorted[skipped]);
    core.max.setComponent(axis, sorted[sorted.length - 1 - skipped]);
  }
  core.expandByScalar(sizeOf(core) / 3);
  return new Box3().setFromPoints(points.filter((point) => core.containsPoint(point)));
}

/** From the front, which is +Z. */
export function framed(box: Box3, aspect: number): Viewpoint {
  const [centre, size] = [box.getCenter(new Vector3()), box.getSize(new Vector3())];
  centre.y -= LIFT * size.y;
  const reach = FILL * Math.tan(MathUtils.degToRad(DEFAULT_FOV) / 2);
  const distance = Math.max(Math.max(size.x / aspect, size.y) / 2 / reach + size.z / 2, sizeOf(box));
  const position = new Vector3(0, Math.sin(ELEVATION), Math.cos(ELEVATION)).multiplyScalar(distance).add(centre);
  return { position: position.toArray(), lookAt: centre.toArray(), fov: DEFAULT_FOV };
}
