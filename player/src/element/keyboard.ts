import type { VolucapPlayer } from "./player.ts";

const TURN = Math.PI / 24;
const PAN_PX = 30;
const ZOOM = 0.9;
const ARROWS: Record<string, number[]> = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};

export const KEYS = "Space plays; , and . step; arrows orbit, and pan with Shift; + and - zoom; F is full screen.";

function actionOf(player: VolucapPlayer, { key, shiftKey }: KeyboardEvent): (() => void) | undefined {
  const orbit = player.view?.orbit;
  if (key in ARROWS) {
    const [x, y] = ARROWS[key];
    return () => orbit?.nudge(shiftKey ? { panX: x * PAN_PX, panY: y * PAN_PX } : { left: x * TURN, up: y * TURN });
  }
  const actions: Record<string, () => void> = {
    " ": () => player.togglePlay(),
    ",": () => player.step(-1),
    ".": () => player.step(1),
    home: () => void player.seek(-1),
    end: () => void player.seek(Infinity),
    "+": () => orbit?.nudge({ zoom: ZOOM }),
    "=": () => orbit?.nudge({ zoom: ZOOM }),
    "-": () => orbit?.nudge({ zoom: 1 / ZOOM }),
    r: () => orbit?.frameSubject(),
    f: () => player.toggleFullScreen(),
  };
  return actions[key.toLowerCase()];
}

export function handleKey(player: VolucapPlayer, event: KeyboardEvent): void {
  const target = event.composedPath()[0] as HTMLElement;
  const isControlsOwn =
    target.matches("select, input:not([type=range])") ||
    (target.matches("input") && event.key in ARROWS) ||
    (target.matches("button") && event.key === " ");
  const action = event.ctrlKey || event.metaKey || event.altKey || isControlsOwn ? undefined : actionOf(player, event);
  if (!action) return;
  event.preventDefault();
  action();
}
