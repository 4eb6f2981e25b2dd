"""The TypeScript decoder gives the Python decoder's bits."""

import hashlib
import random
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.moving_splats import moving_frames, unrelated
from tests.support.player import bundle, hosting, write_groups
from volucap_gs import UserError, open_sequence
from volucap_gs.codec.container import write_container
from volucap_gs.codec.encoder import EncodeOptions, encode_group
from volucap_gs.scene.sequence import SequenceFacts

STORED = [Path(__file__).parents[1] / "codec" / f"version{each}.vgs" for each in (1, 2)]
DIGESTS = """async (name) => {
  const { decodeFrames } = await import("./decoder.js");
  const found = [];
  try {
    for await (const { number, splats: s, ids } of decodeFrames(await (await fetch(name)).blob())) {
      const bytes = await new Blob([s.means, s.logScales, s.quatsWxyz, s.opacityLogits, s.sh, ids ?? ""]).arrayBuffer();
      found.push([number, [...new Uint8Array(await crypto.subtle.digest("SHA-256", bytes))]]);
    }
  } catch (error) {
    return error instanceof RangeError || error instanceof TypeError ? error.stack : "refused";
  }
  return found;
}"""


def in_python(path):
    def digest(frame):
        arrays = *vars(frame.splats).values(), *([] if frame.ids is None else [frame.ids])
        return list(hashlib.sha256(b"".join(each.tobytes() for each in arrays)).digest())

    try:
        return [[frame.number, digest(frame)] for frame in open_sequence(path)]
    except UserError:
        return "refused"


@pytest.fixture(scope="module")
def in_browser(shared_page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    bundle("src/decoder/index.ts", folder / "decoder.js")
    (folder / "index.html").write_text("<!doctype html>")

    def decode(path):
        name = f"{hashlib.sha256(path.read_bytes()).hexdigest()}.vgs"
        (folder / name).write_bytes(path.read_bytes())
        return shared_page.evaluate(DIGESTS, name)

    with hosting(folder) as url:
        shared_page.goto(url)
        yield decode


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_the_stored_files(in_browser, path):
    assert in_browser(path) == in_python(path) != "refused"


@pytest.mark.parametrize(("degree", "quality", "prune"), [(0, 100, False), (1, 50, False), (2, 0, True), (3, 70, True)])
def test_every_degree_quality_and_kind_of_id(in_browser, tmp_path, degree, quality, prune):
    frames = list(moving_frames(1500, 7, degree, turnover=0.1, drift=0.2, seed=degree))
    groups = frames[:6], unrelated(frames[6:])
    blobs = (encode_group(group, EncodeOptions(quality, prune=prune)) for group in groups)
    write_container(path := tmp_path / "take.vgs", SequenceFacts("take"), blobs)
    assert in_browser(path) == in_python(path) != "refused"


def test_frames_with_no_splats(in_browser, tmp_path):
    frames = list(moving_frames(200, 4))
    for index in 0, 2:
        frames[index] = replace(frames[index], splats=frames[index].splats.rows(slice(0)), ids=frames[index].ids[:0])
    path = write_groups(tmp_path / "take.vgs", [frames])
    assert in_browser(path) == in_python(path) != "refused"


def test_damage_under_a_valid_checksum_is_refused_by_both(in_browser, tmp_path):
    data, rng = write_groups(tmp_path / "take.vgs", [moving_frames(200, 3)]).read_bytes(), random.Random(0)
    body, refused = data.index(b"VGSG") + 20, 0
    for _ in range(40):
        changed = bytearray(data)
        changed[rng.randrange(body + 48, len(data))] ^= 1 << rng.randrange(8)
        struct.pack_into("<I", changed, body - 4, zlib.crc32(changed[body:]))
        (path := tmp_path / "changed.vgs").write_bytes(changed)
        found = in_browser(path)
        assert found == in_python(path)
        refused += found == "refused"
    assert refused > 20
