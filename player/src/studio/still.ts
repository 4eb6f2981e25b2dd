/** A full-quality image of what the page shows. The server writes no file: the browser saves it. */

import { checkbox, labelled, select } from "../element/dom.ts";
import { request } from "./api.ts";
import { ImagePanel } from "./image-panel.ts";
import { button, type Studio, save, section, shownContent } from "./studio.ts";

export function stillTool(studio: Studio): HTMLElement {
  const longSide = select({ "As the window": "0", "2K": "2048", "4K": "4096" }, "2048");
  const isTransparent = checkbox(false, () => {});
  let still = { image: new Blob(), name: "" };
  const panel: ImagePanel = new ImagePanel(
    button(studio, "Save PNG", () => save(still.image, still.name)),
    button(studio, "Close the still", () => panel.close()),
  );
  const render = async () => {
    const { canvas, orbit } = studio.view;
    const sides = [canvas.clientWidth, canvas.clientHeight];
    const scale = Number(longSide.value) / Math.max(...sides) || 1;
    const [size, content] = [sides.map((side) => Math.max(1, Math.round(side * scale))), shownContent(studio)];
    const background = isTransparent.checked ? null : content.background;
    const response = await request("still", { ...content, background, size, viewpoint: orbit.viewpoint });
    const name = `${studio.session.fileName}_${`${Math.floor(content.frame)}`.padStart(6, "0")}.png`;
    still = { image: await response.blob(), name };
    panel.show(`${name}, ${size.join(" x ")}`, still.image);
  };
  const controls = [labelled("Size", longSide), labelled("Transparent", isTransparent)];
  return section("Still", ...controls, button(studio, "Render a still", render));
}
