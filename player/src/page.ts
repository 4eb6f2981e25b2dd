/** The script of an exported page. A single page holds its take as base64, in elements that follow this script. */

import "./element/player.ts";
import type { SkeletonData } from "./scene/skeleton.ts";
import { VolucapTake } from "./scene/take.ts";
import { GrowingSource } from "./streaming/growing-source.ts";
import { VgsSource } from "./streaming/vgs-source.ts";

async function decoded(piece: HTMLElement): Promise<Response> {
  return fetch(`data:${piece.dataset.type ?? ""};base64,${piece.textContent}`);
}

/** The pieces are taken as the browser parses them, so that the first frame shows while the rest loads. */
function embeddedTake(): GrowingSource {
  const source = new GrowingSource();
  let taken = 0;
  const take = () => {
    const isParsed = document.readyState !== "loading";
    const pieces = [...document.querySelectorAll<HTMLElement>("script.vgs")].filter(
      (each) => isParsed || each.nextSibling,
    );
    for (const piece of pieces.slice(taken)) {
      source.add(Number(piece.dataset.bytes), async () => {
        const response = await decoded(piece).catch(() => new Response());
        return new Uint8Array(await response.arrayBuffer());
      });
    }
    taken = pieces.length;
    if (isParsed) source.finish();
  };
  new MutationObserver(take).observe(document.body, { childList: true });
  document.addEventListener("DOMContentLoaded", take);
  take();
  return source;
}

async function embeddedSound(): Promise<Blob> {
  if (document.readyState === "loading") await new Promise((go) => document.addEventListener("DOMContentLoaded", go));
  const piece = document.querySelector<HTMLElement>("script.sound");
  return piece ? (await decoded(piece)).blob() : new Blob();
}

async function embeddedSkeleton(piece: HTMLElement): Promise<SkeletonData> {
  return new Response((await decoded(piece)).body?.pipeThrough(new DecompressionStream("gzip"))).json();
}

const player = document.querySelector("volucap-player");
const skeleton = document.getElementById("skeleton");
player?.focus();
if (skeleton) player?.addEventListener("load", async () => player.take?.loadSkeleton(await embeddedSkeleton(skeleton)));
if (player && !player.hasAttribute("src")) {
  const opening = VgsSource.open(embeddedTake()).then((source) => new VolucapTake(source));
  void player.open(opening, player.dataset.hasSound === undefined ? undefined : embeddedSound);
}
