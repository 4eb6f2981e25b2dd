/** A camera that the user orbits, pans and zooms. Until then it keeps the performer in view. */

import { Box3, PerspectiveCamera, Vector3 } from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import { DEFAULT_FOV, framed, sizeOf, type Viewpoint } from "./framing.ts";

const FOLLOW_MARGIN = 0.08; // of the subject's size
const FOLLOW_SECONDS = 0.3;

export class OrbitCamera {
  readonly camera = new PerspectiveCamera(DEFAULT_FOV);
  readonly controls: OrbitControls;
  /** Everywhere that the performer has been, roughly. */
  readonly bounds = new Box3();
  private isFraming = true;
  private goal?: Viewpoint;

  constructor(canvas: HTMLCanvasElement, onChange: () => void) {
    this.controls = new OrbitControls(this.camera, canvas);
    this.controls.addEventListener("change", onChange);
    this.controls.addEventListener("start", () => this.stopFraming());
  }

  get viewpoint(): Viewpoint {
    return { position: this.camera.position.toArray(), lookAt: this.controls.target.toArray(), fov: this.camera.fov };
  }

  set viewpoint(viewpoint: Viewpoint) {
    this.stopFraming();
    this.moveTo(viewpoint);
  }

  /** Returns whether the bounds have grown. */
  include(subject: Box3): boolean {
    const isFirst = this.bounds.isEmpty();
    const loose = this.bounds.clone().expandByScalar(FOLLOW_MARGIN * sizeOf(subject));
    if (subject.isEmpty() || (!isFirst && loose.containsBox(subject))) return false;
    const size = sizeOf(this.bounds.union(subject));
    [this.camera.near, this.camera.far] = [size / 200, size * 500];
    [this.controls.minDistance, this.controls.maxDistance] = [size / 50, size * 100];
    this.camera.updateProjectionMatrix();
    if (this.isFraming && isFirst) this.frameSubject();
    else if (this.isFraming) this.goal = framed(this.bounds, this.camera.aspect);
    return true;
  }

  frameSubject(): void {
    [this.isFraming, this.goal] = [true, undefined];
    if (!this.bounds.isEmpty()) this.moveTo(framed(this.bounds, this.camera.aspect));
  }

  setAspect(aspect: number): void {
    this.camera.aspect = aspect;
    this.camera.updateProjectionMatrix();
    if (this.isFraming) this.frameSubject();
  }

  /** For the keyboard: radians, pixels, and a factor on the distance. */
  nudge({ left = 0, up = 0, panX = 0, panY = 0, zoom = 1 }): void {
    this.stopFraming();
    this.controls.rotateLeft(left);
    this.controls.rotateUp(up);
    this.controls.pan(panX, panY);
    this.controls.dollyIn(zoom);
  }

  update(seconds: number): void {
    if (!this.goal) return;
    const [position, target] = [new Vector3(...this.goal.position), new Vector3(...this.goal.lookAt)];
    if (position.distanceTo(this.camera.position) < sizeOf(this.bounds) / 500) this.goal = undefined;
    const fraction = 1 - Math.exp(-seconds / FOLLOW_SECONDS);
    this.camera.position.lerp(position, fraction);
    this.controls.target.lerp(target, fraction);
    this.controls.update();
  }

  private stopFraming(): void {
    [this.isFraming, this.goal] = [false, undefined];
  }

  private moveTo({ position, lookAt, fov }: Viewpoint): void {
    this.camera.position.fromArray(position);
    this.controls.target.fromArray(lookAt);
    this.camera.fov = fov;
    this.camera.updateProjectionMatrix();
    this.controls.update();
    this.controls.dispatchEvent({ type: "change" });
  }
}
