/** `volucap-player`. Importing it defines the `<volucap-player>` element. */

export { PlayerError } from "./decoder/errors.ts";
export { VolucapPlayer } from "./element/player.ts";
export type { Viewpoint } from "./scene/framing.ts";
export type { Playback } from "./scene/playback.ts";
export { createSparkRenderer } from "./scene/splat-object.ts";
export { VolucapTake } from "./scene/take.ts";
export type { TakeFacts } from "./streaming/frame-source.ts";
