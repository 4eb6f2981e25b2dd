/** The rig's cameras in the scene, and each one's photograph beside a render from it. */

import { BufferGeometry, Group, LineBasicMaterial, LineSegments, MathUtils, Vector2, Vector3 } from "three";
import { checkbox, element, labelled, select } from "../element/dom.ts";
import { type RigCamera, request } from "./api.ts";
import { ImagePanel } from "./image-panel.ts";
import { AMBER, BLUE, button, onClick, type Studio, section, shownContent } from "./studio.ts";

const RIG_FOV = 45;
const CLICK_PX = 24;
/** A photograph is fetched once the frame has stayed the same for this long. */
const DEBOUNCE_MS = 150;

function frustum({ viewpoint, corners, isHeldOut }: RigCamera): LineSegments {
  const ends = corners.flatMap((corner, index) => [viewpoint.position, corner, corner, corners[(index + 1) % 4]]);
  const geometry = new BufferGeometry().setFromPoints(ends.map((end) => new Vector3(...end)));
  return new LineSegments(geometry, new LineBasicMaterial({ color: isHeldOut ? AMBER : BLUE }));
}

export class RigTool {
  readonly section: HTMLElement;
  private readonly rig = new Group();
  private readonly checkbox = checkbox(false, (isOn) => this.showRig(isOn));
  private readonly choice: HTMLSelectElement;
  private readonly panel: ImagePanel;
  private camera?: RigCamera;

  constructor(private readonly studio: Studio) {
    const { cameras, whyNoCameras } = studio.session;
    this.choice = select({}, "");
    this.choice.append(new Option("—", "-1"), ...cameras.map(({ name }, index) => new Option(name, `${index}`)));
    this.choice.onchange = () => this.jump(Number(this.choice.value));
    this.panel = new ImagePanel(button(studio, "Close", () => this.jump(-1)));
    const controls = [labelled("Show rig", this.checkbox), labelled("Camera", this.choice)];
    this.section = section("Rig", ...(cameras.length ? controls : [element("p", {}, `No rig: ${whyNoCameras}.`)]));
    for (const camera of cameras) this.rig.add(frustum(camera));
    this.rig.visible = false;
    studio.view.stage.add(this.rig);
    this.jumpOnClick(studio.view.canvas);
    void this.followWithPhotograph();
  }

  /** After an edit. */
  update(): void {
    this.section.hidden = this.studio.session.edit.isStaged;
    if (!this.section.hidden) return;
    this.showRig(false);
    this.jump(-1);
  }

  private showRig(isShown: boolean): void {
    const { view, session } = this.studio;
    this.rig.visible = this.checkbox.checked = isShown;
    view.redraw();
    if (!isShown) return;
    const centre = view.orbit.bounds.getCenter(new Vector3());
    const reach = Math.max(
      ...session.cameras.map(({ viewpoint }) => centre.distanceTo(new Vector3(...viewpoint.position))),
    );
    const halfView = Math.atan(Math.tan(MathUtils.degToRad(RIG_FOV) / 2) * Math.min(1, view.orbit.camera.aspect));
    const eye = new Vector3().setFromSphericalCoords(reach / Math.sin(halfView), 1.13, 0.35).add(centre);
    view.orbit.viewpoint = { position: eye.toArray(), lookAt: centre.toArray(), fov: RIG_FOV };
  }

  private jump(index: number): void {
    this.camera = this.studio.session.cameras[index];
    this.choice.value = `${index}`;
    if (!this.camera) {
      this.panel.close();
      return;
    }
    this.showRig(false); // the next camera of the pair would be in the way
    this.studio.view.orbit.viewpoint = this.camera.viewpoint;
  }

  private jumpOnClick(canvas: HTMLCanvasElement): void {
    onClick(canvas, (pressed) => {
      if (!this.rig.visible) return;
      const distances = this.studio.session.cameras.map(({ viewpoint }) => {
        const { x, y, z } = new Vector3(...viewpoint.position).project(this.studio.view.orbit.camera);
        const onScreen = new Vector2(((1 + x) * canvas.clientWidth) / 2, ((1 - y) * canvas.clientHeight) / 2);
        return Math.abs(z) < 1 ? onScreen.distanceTo(pressed) : Infinity;
      });
      if (Math.min(...distances) < CLICK_PX) this.jump(distances.indexOf(Math.min(...distances)));
    });
  }

  private async followWithPhotograph(): Promise<void> {
    let [before, shown] = ["", ""];
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
      const { camera } = this;
      const wanted = { ...shownContent(this.studio), camera: camera?.name };
      const key = JSON.stringify(wanted);
      const isDue = key === before && key !== shown && !this.studio.take.playback.isPlaying;
      before = key;
      if (!camera) shown = "";
      if (!camera || !isDue) continue;
      shown = key;
      const heldOut = camera.isHeldOut ? ", held out of training" : "";
      const [caption, image] = await request("photograph", wanted).then(
        async (response) =>
          [
            `${camera.name}${heldOut}, frame ${wanted.frame}: photograph left, render right`,
            await response.blob(),
          ] as const,
        (error: Error) => [error.message, undefined] as const,
      );
      if (this.camera === camera) this.panel.show(caption, image);
    }
  }
}
