import { element } from "./dom.ts";

/** Outlines on a grid of 24. */
const PATHS = {
  play: "M8 5v14l11-7z",
  pause: "M8 5v14M16 5v14",
  back: "M6 6v12M18 6l-8 6 8 6z",
  forward: "M18 6v12M6 6l8 6-8 6z",
  sound: "M4 10v4h3l5 4V6l-5 4zM16 9a4 4 0 0 1 0 6M18.5 6.5a8 8 0 0 1 0 11",
  muted: "M4 10v4h3l5 4V6l-5 4zM16 9.5l5 5M21 9.5l-5 5",
  settings: "M4 7h9M17 7h3M15 4.5v5M4 17h3M11 17h9M9 14.5v5",
  fullScreen: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  headset: "M3 8h18v9h-6l-3-3-3 3H3z",
};

export type Icon = keyof typeof PATHS;

const SVG = "http://www.w3.org/2000/svg";

export function setIcon(button: HTMLButtonElement, icon: Icon, label: string): void {
  if (button.title === label) return;
  const [svg, path] = [document.createElementNS(SVG, "svg"), document.createElementNS(SVG, "path")];
  svg.setAttribute("viewBox", "0 0 24 24");
  path.setAttribute("d", PATHS[icon]);
  svg.append(path);
  button.replaceChildren(svg);
  button.title = button.ariaLabel = label;
}

export function iconButton(icon: Icon, label: string, onclick: () => void): HTMLButtonElement {
  const button = element("button", { className: "icon", onclick });
  setIcon(button, icon, label);
  return button;
}
