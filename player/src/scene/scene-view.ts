/** A canvas with a floor and an orbiting camera. It draws only when something has changed. */

import type { SparkRenderer } from "@sparkjsdev/spark";
import { Color, Group, Scene, Vector3, WebGLRenderer } from "three";
import { PlayerError } from "../decoder/errors.ts";
import { Floor } from "./floor.ts";
import { boundsOf } from "./framing.ts";
import { OrbitCamera } from "./orbit-camera.ts";
import { createSparkRenderer, type SplatObject } from "./splat-object.ts";

const MAX_PIXEL_RATIO = 2;
const SAMPLE = 2000;
const XR_DISTANCE = 2; // metres from the viewer to the performer
const LOST_CONTEXT = new PlayerError("The browser has stopped this page's graphics: reload it.");

function newRenderer(canvas: HTMLCanvasElement): WebGLRenderer {
  const context = canvas.getContext("webgl2", { antialias: false, alpha: true, powerPreference: "high-performance" });
  if (!context) throw new PlayerError("This browser has no WebGL2: turn on graphics acceleration, or try another.");
  return new WebGLRenderer({ canvas, context });
}

export class SceneView {
  readonly renderer: WebGLRenderer;
  readonly orbit: OrbitCamera;
  /** In the take's coordinates. It is moved only in a headset. */
  readonly stage = new Group();
  readonly floor = new Floor();
  private readonly scene = new Scene();
  private readonly spark: SparkRenderer;
  private readonly resizing: ResizeObserver;
  private colour = new Color();
  private isDirty = true;
  private lastDraw = 0;
  private hasLostContext = false;

  /** `update` is called before each of the display's frames. */
  constructor(
    readonly canvas: HTMLCanvasElement,
    update: () => void,
  ) {
    this.renderer = newRenderer(canvas);
    this.orbit = new OrbitCamera(canvas, () => this.redraw());
    this.spark = createSparkRenderer({ renderer: this.renderer, onDirty: () => this.redraw() });
    this.scene.add(this.spark, this.stage.add(this.floor));
    this.resizing = new ResizeObserver(() => this.resize());
    this.resizing.observe(canvas);
    this.resize();
    canvas.addEventListener("webglcontextlost", () => {
      this.hasLostContext = true;
    });
    this.renderer.setAnimationLoop((now) => {
      update();
      this.draw(now);
    });
  }

  /** Whether the canvas shows the splats as they are now, sorted for the camera as it is now. */
  get isSettled(): boolean {
    return !(this.isDirty || this.spark.dirty || this.spark.sorting || this.spark.sortDirty);
  }

  /** Spark's textures do not come back with the context. */
  get error(): Error | undefined {
    return this.hasLostContext ? LOST_CONTEXT : undefined;
  }

  /** As `#rrggbb`; any CSS colour name may be set. */
  get background(): string {
    return `#${this.colour.getHexString()}`;
  }

  set background(colour: string) {
    this.renderer.setClearColor(this.colour.set(colour));
    this.redraw();
  }

  redraw(): void {
    this.isDirty = true;
  }

  /** Call it when `splats` shows another frame. */
  follow(splats: SplatObject): void {
    const points = splats.sample(SAMPLE);
    if (this.orbit.include(boundsOf(points))) this.floor.placeUnder(this.orbit.bounds);
    if (this.floor.visible) this.floor.drawShadow(points);
    this.redraw();
  }

  /** The performer stands on the real floor, at life size. */
  async enterXr(mode: XRSessionMode): Promise<void> {
    const session = await (navigator.xr as XRSystem).requestSession(mode, { requiredFeatures: ["local-floor"] });
    const { xr } = this.renderer;
    xr.enabled = true;
    const viewpoint = this.orbit.viewpoint;
    this.stage.position.subVectors(new Vector3(0, 0, -XR_DISTANCE), this.floor.position);
    await xr.setSession(session);
    session.addEventListener("end", () => {
      this.stage.position.set(0, 0, 0);
      this.canvas.removeAttribute("style"); // three.js has fixed its size
      this.orbit.viewpoint = viewpoint;
      this.resize();
    });
  }

  dispose(): void {
    this.renderer.setAnimationLoop(null);
    this.resizing.disconnect();
    for (const each of [this.orbit.controls, this.floor, this.spark, this.renderer]) each.dispose();
    this.renderer.forceContextLoss(); // a browser has only a few, and would take one from a player still in use
  }

  private resize(): void {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!width || !height || this.renderer.xr.isPresenting) return;
    this.renderer.setDrawingBufferSize(width, height, Math.min(devicePixelRatio, MAX_PIXEL_RATIO));
    this.orbit.setAspect(width / height);
    this.redraw();
  }

  private draw(now: number): void {
    const isInHeadset = this.renderer.xr.isPresenting;
    if (!isInHeadset) this.orbit.update((now - this.lastDraw) / 1000);
    this.lastDraw = now;
    if (!this.isDirty && !isInHeadset) return;
    this.isDirty = false;
    this.renderer.render(this.scene, this.orbit.camera);
  }
}
