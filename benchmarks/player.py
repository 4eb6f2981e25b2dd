"""The web player in Chromium, at 200,000 splats: decoding and packing, seeks, memory, and the first picture's bytes."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import psutil

from benchmarks.common import timed
from benchmarks.copies import side_by_side
from tests.support.browser import browser_page
from tests.support.moving_splats import moving_frames
from tests.support.player import PLAYER, hosting, node, wait_until
from volucap_gs.codec.group import Group
from volucap_gs.runs.frame_plan import GROUP_LENGTH
from volucap_gs.runs.groups import encode_group, write_vgs
from volucap_gs.scene.sequence import SequenceFacts

SPLATS, LENGTH, PART = 200_000, 1250, 125

# Nothing is drawn: without a GPU, that would take all the time.
OPEN = """async (url) => {
  const { VolucapTake } = await import("./standalone.js");
  const take = await VolucapTake.load(url);
  const { playback } = take;
  window.secondsUntil = async (frame) => {
    const started = performance.now();
    for (playback.update(started); playback.shown !== frame; playback.update(performance.now())) {
      if (take.error) throw take.error;
      await new Promise((go) => setTimeout(go, 4));
    }
    return (performance.now() - started) / 1000;
  };
  window.playback = Object.assign(playback, { showsEveryFrame: true, speed: 1000 });
}"""
PLAY = "(last) => (playback.play(), secondsUntil(last))"
SEEK = "(frame) => (playback.pause(), playback.seek(frame), secondsUntil(frame))"


def write_long_take(path: Path, group: Group) -> None:
    def later(by: int) -> bytes:
        return replace(group, entries=[e._replace(number=by + n) for n, e in enumerate(group.entries, 1)]).packed()

    write_vgs(path, SequenceFacts("timed"), map(later, range(0, LENGTH, len(group.entries))))


def browser_megabytes() -> float:
    """Of the process that holds the page and its workers."""
    pages = [
        each for each in psutil.Process().children(recursive=True) if "--type=renderer" in " ".join(each.cmdline())
    ]
    return max(each.memory_info().rss for each in pages) / 1e6


def time_decoding(site: Path, length: int, has_ranges: bool) -> None:
    with hosting(site, has_ranges) as url, browser_page(320, 400) as page:
        page.goto(f"{url}empty.html")
        page.evaluate(OPEN, "take.vgs")
        parts = [(page.evaluate(PLAY, last), browser_megabytes()) for last in range(PART, LENGTH + 1, PART)]
        seconds, memory = zip(*parts, strict=True)
        print(f"{'With' if has_ranges else 'Without'} ranges: {LENGTH / sum(seconds):.1f} frames a second")
        print(f"  MB after every {PART} frames:", *(f"{each:.0f}" for each in memory))
        seeks = []
        for index in range(length):  # to each place in a group, far from what is cached
            page.wait_for_timeout(1000)
            seeks.append(page.evaluate(SEEK, 1 + index + length * (10 + 17 * index % 30)))
        print(f"  a seek: {fmean(seeks):.2f} s on average, {max(seeks):.2f} s at worst")


def count_first_picture(site: Path) -> None:
    """What is asked for until the first frame is decoded."""
    with hosting(site) as url, browser_page(320, 400) as page:
        page.add_init_script("""
          const [plain, Plain] = [fetch, Worker];
          window.asked = [];
          window.fetch = (url, init) => (window.isDecoded || asked.push(init?.headers?.Range), plain(url, init));
          window.Worker = class extends Plain {
            constructor(...given) {
              super(...given);
              this.addEventListener("message", ({ data }) => (window.isDecoded ||= Boolean(data.frame)));
            }
          };""")
        page.goto(url)
        wait_until(page, "p.take?.frame")
        ranges = [each.removeprefix("bytes=").split("-") for each in page.evaluate("asked") if each]
    size = (site / "index.html").stat().st_size + sum(int(last) + 1 - int(first) for first, last in ranges)
    print(f"The first picture: {size / 1e6:.2f} MB")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", nargs="?", type=Path, help="a tracked run to repeat; default: a generated figure")
run = parser.parse_args().run
with tempfile.TemporaryDirectory() as temporary:
    frames = side_by_side(run, SPLATS, GROUP_LENGTH) if run else moving_frames(SPLATS, GROUP_LENGTH, turnover=0.01)
    group, site = Group.unpacked(encode_group(frames)), Path(temporary, "site")
    write_long_take(vgs := Path(temporary, "take.vgs"), group)
    print(f"Groups of {len(group.entries)} frames, {vgs.stat().st_size / LENGTH / 1e6:.2f} MB a frame")
    timed("export", vgs, "--for", "web", "--out", site)
    node("build.mjs")
    (site / "standalone.js").write_bytes((PLAYER / "dist" / "standalone.js").read_bytes())
    (site / "empty.html").write_text("<!doctype html>")
    count_first_picture(site)
    for has_ranges in True, False:
        time_decoding(site, len(group.entries), has_ranges)
