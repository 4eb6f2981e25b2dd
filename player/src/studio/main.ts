/** The script of `view` and `--live`: the player, with the studio's tools beside it. */

import "../element/player.ts";
import { element } from "../element/dom.ts";
import type { VolucapPlayer } from "../element/player.ts";
import type { SceneView } from "../scene/scene-view.ts";
import { VolucapTake } from "../scene/take.ts";
import { VgsSource } from "../streaming/vgs-source.ts";
import { type Placed, requestJson, type Session } from "./api.ts";
import { CropTool } from "./crop.ts";
import { EditTool } from "./edit.ts";
import { followTraining } from "./live.ts";
import { pathTool } from "./path.ts";
import { poseTool } from "./pose.ts";
import { RigTool } from "./rig.ts";
import { ServedSource } from "./served-source.ts";
import { stillTool } from "./still.ts";

declare const STUDIO_STYLE: string; // studio.css, bundled by build.mjs

async function openTake(player: VolucapPlayer): Promise<{ session: Session; take: VolucapTake }> {
  const session = await requestJson<Session>("session");
  const source = session.isCoded
    ? VgsSource.open("take.vgs", session.frames)
    : Promise.resolve(new ServedSource(session));
  const opening = source.then((each) => new VolucapTake(each, session.soundStart));
  void player.open(opening, async () => (session.soundStart === null ? undefined : "sound"));
  const take = await opening;
  if (session.hasSkeleton) take.loadSkeleton(await requestJson("skeleton"));
  return { session, take };
}

async function showTake(player: VolucapPlayer, view: SceneView, panel: HTMLElement): Promise<void> {
  const [opened, placed] = await Promise.all([openTake(player), requestJson<Placed>("placed")]);
  const studio = { player, view, ...opened };
  await player.settled(); // the tools need the performer's size
  const onStage = [new RigTool(studio), new CropTool(studio, placed.crop)];
  const reopen = async () => {
    const [{ frame, isPlaying }, { viewpoint }] = [studio.take.playback, player];
    Object.assign(studio, await openTake(player));
    for (const tool of onStage) tool.update();
    player.viewpoint = viewpoint;
    await player.seek(frame);
    if (isPlaying) player.play();
  };
  const edit = new EditTool(studio, reopen);
  if (studio.session.pose) panel.append(poseTool(studio, studio.session.pose, reopen));
  for (const tool of onStage) tool.update();
  panel.append(...onStage.map((tool) => tool.section), edit.section, stillTool(studio), pathTool(studio, placed));
}

const player = document.querySelector("volucap-player") as VolucapPlayer;
const panel = element("aside");
document.body.append(element("style", {}, STUDIO_STYLE), panel);
player.focus();
if (player.view && "live" in player.dataset) void followTraining(player.view, panel);
else if (player.view) showTake(player, player.view, panel).catch((error: Error) => panel.append(error.message));
