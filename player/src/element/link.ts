/** A frame and a viewpoint as a URL's fragment: `#frame=12&position=0,1.2,4&look_at=0,1,0&fov=30`. */

import { DEFAULT_FOV, type Viewpoint } from "../scene/framing.ts";

export interface Link {
  frame?: number;
  viewpoint?: Viewpoint;
  background?: string;
  hasFloor?: boolean;
}

export function linkText({ frame, viewpoint, background, hasFloor }: Link): string {
  const rounded = (values: number[]) => values.map((value) => Number(value.toFixed(4))).join(",");
  const fields = {
    frame,
    position: viewpoint && rounded(viewpoint.position),
    look_at: viewpoint && rounded(viewpoint.lookAt),
    fov: viewpoint && rounded([viewpoint.fov]),
    background: background?.replace("#", ""),
    floor: hasFloor === false ? 0 : undefined,
  };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return `#${given.map((pair) => pair.join("=")).join("&")}`;
}

/** What cannot be read is left out. */
export function parseLink(fragment: string): Link {
  const fields = new URLSearchParams(fragment.replace(/^#/, ""));
  const numbers = (name: string, count: number) => {
    const values = fields.get(name)?.split(",").map(Number.parseFloat);
    return values?.length === count && values.every(Number.isFinite) ? values : undefined;
  };
  const [position, lookAt, [fov]] = [numbers("position", 3), numbers("look_at", 3), numbers("fov", 1) ?? [DEFAULT_FOV]];
  const isUsable = position && lookAt && `${position}` !== `${lookAt}` && fov > 0 && fov < 180;
  return {
    frame: numbers("frame", 1)?.[0],
    viewpoint: isUsable ? { position, lookAt, fov } : undefined,
    background: fields.get("background")?.replace(/^(?=[0-9a-f]{6}$)/i, "#"),
    hasFloor: fields.has("floor") ? fields.get("floor") !== "0" : undefined,
  };
}
