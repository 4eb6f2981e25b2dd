import io
import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import psutil
import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.support.figures import BLUE, GREEN, RED, figure_frames, place_of, write_run_of
from tests.support.stored_runs import write_run
from volucap_gs import UserError, open_sequence
from volucap_gs.cli import view
from volucap_gs.cli.app import app
from volucap_gs.runs.events import Previewed
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.viewer.live import LiveView
from volucap_gs.viewer.server import serving
from volucap_gs.viewer.session import Viewer


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("runs") / "run", figure_frames()).path


def app_of(source):
    return Viewer(SequenceWithRig(open_sequence(source), source), device="cpu").app


def count_at(url):
    return int.from_bytes(urlopen(url).read(4), "little")


def test_view_listens_on_loopback_alone_and_stops_at_ctrl_c(run, monkeypatch):
    def watch_and_stop(url, is_public, browser):
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert {address.ip for address in listening if url.endswith(f":{address.port}")} == {"127.0.0.1"}
        seen.append(count_at(f"{url}/splats?frame=2"))
        raise KeyboardInterrupt

    seen = []
    monkeypatch.setattr(view, "announce", watch_and_stop)
    result = CliRunner().invoke(view.app, ["view", str(run), "--port", "0"], catch_exceptions=False)
    assert (result.exit_code, seen) == (0, [3])


def test_a_taken_port_gives_the_next_free_one(run):
    with serving("localhost", 0, app_of(run)) as first:
        port = int(first.url.rpartition(":")[2])
        with serving("127.0.0.1", port, app_of(run)) as second:
            assert second.url != first.url and json.load(urlopen(f"{second.url}/session"))["frames"] == [1, 2, 3, 4]


@pytest.mark.parametrize("stranger", [{"Origin": "http://site.invalid"}, {"Host": "site.invalid"}])
def test_another_sites_page_is_shown_nothing(run, stranger):
    with serving("127.0.0.1", 0, app_of(run)) as address, pytest.raises(HTTPError, match="403"):
        urlopen(Request(f"{address.url}/splats?frame=1", headers=stranger))


def test_a_host_that_is_no_address_is_refused(run):
    with pytest.raises(UserError, match="not an IP address"), serving("127.0.0.1:8080", 0, app_of(run)):
        pass


def test_the_photograph_is_beside_its_render(small_take, tmp_path):
    client = app_of(write_run_of(small_take, tmp_path / "run", figure_frames(1))).test_client()
    asked = {"frame": 1, "background": "#000000", "camera": "CAM02"}
    shown = np.asarray(Image.open(io.BytesIO(client.post("/photograph", json=asked).data)))
    photograph, render = np.array_split(shown, 2, axis=1)
    assert place_of(render, RED)[1] < place_of(render, BLUE)[1] and place_of(photograph, GREEN) is None
    assert photograph.std((0, 1)).min() > 10


def test_requests_out_of_range_are_refused(run):
    client, viewpoint = app_of(run).test_client(), {"position": [0, 1, 4], "lookAt": [0, 1, 0], "fov": 30}
    still = {"frame": 1, "background": None, "size": [99999, 10], "viewpoint": viewpoint}
    assert client.post("/still", json=still).status_code == 400
    assert "no frame 1.5" in client.get("/splats?frame=1.5").text
    assert "command line" in client.put("/edit", json={"values": {"lut": "look.cube"}}).text
    assert "not a box" in client.put("/crop", json={"text": "1,2"}).text


def test_take_live_shows_training_and_changes_no_byte(small_take, tmp_path, monkeypatch):
    def take(name, *more):
        flags = ["--frames", "1", "--steps", "20", "--device", "cpu", "--no-colmap", "--out", str(tmp_path / name)]
        result = CliRunner().invoke(app, ["take", str(small_take), *flags, *more], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [path.read_bytes() for path in (tmp_path / name / "ply").iterdir()]

    def on_event(live, event):
        forward(live, event)
        if isinstance(event, Previewed):
            seen.append(count_at(f"{urls[0]}/splats"))

    seen, urls, forward = [], [], LiveView.on_event
    monkeypatch.setattr(view, "announce", lambda url, *_: urls.append(url))
    monkeypatch.setattr(LiveView, "on_event", on_event)
    watched = take("watched", "--live", "--port", "0")
    assert seen[0] > 100
    assert len(watched) == 1 and watched == take("plain")
