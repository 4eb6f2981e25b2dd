/** What the viewer's tools share. */

import { type Box3, Vector2 } from "three";
import { element } from "../element/dom.ts";
import type { VolucapPlayer } from "../element/player.ts";
import type { SceneView } from "../scene/scene-view.ts";
import type { VolucapTake } from "../scene/take.ts";
import type { Session } from "./api.ts";

export const AMBER = 0xffbe46;
export const BLUE = 0x78aff0;
export const GREEN = 0x6edc96;

export interface Studio {
  player: VolucapPlayer;
  view: SceneView;
  take: VolucapTake;
  session: Session;
  /** While cropping is on. */
  crop?: Box3;
}

export const boxNumbers = (box: Box3): number[] => [...box.min.toArray(), ...box.max.toArray()];

/** The server crops a take that it has moved. */
export const shownCrop = ({ crop, session }: Studio): Box3 | undefined => (session.edit.isStaged ? undefined : crop);

/** What the server needs to render what the page shows. */
export function shownContent(studio: Studio) {
  const [{ take, view }, crop] = [studio, shownCrop(studio)];
  return { frame: take.playback.frame, background: view.background, crop: crop && boxNumbers(crop) };
}

export function section(title: string, ...children: (Node | string)[]): HTMLElement {
  return element("section", {}, element("h2", {}, title), ...children);
}

/** A failure is shown on the page, and the button waits until the action has ended. */
export function button(studio: Studio, text: string, action: () => Promise<void> | void): HTMLButtonElement {
  const made = element("button", {}, text);
  made.onclick = async () => {
    made.inert = true;
    await Promise.resolve(action()).catch((error: Error) => studio.player.notify(error.message));
    made.inert = false;
  };
  return made;
}

/** A drag is no click. The point is in the canvas's CSS pixels. */
export function onClick(canvas: HTMLCanvasElement, action: (point: Vector2) => void): void {
  const pressed = new Vector2();
  canvas.addEventListener("pointerdown", ({ offsetX, offsetY }) => pressed.set(offsetX, offsetY));
  canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    if (pressed.distanceTo(new Vector2(offsetX, offsetY)) <= 4) action(pressed);
  });
}

export function save(file: Blob, download: string): void {
  const href = URL.createObjectURL(file);
  element("a", { href, download }).click();
  URL.revokeObjectURL(href);
}
