"""`npm pack`, and a client's program that uses the result."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.figures import BLUE, GREEN, RED, figure_frames, place_of, shown_frame
from tests.support.player import PLAYER, bundle, hosting, node, opened, picture, write_groups


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder, tools = tmp_path_factory.mktemp("client"), Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    command = shutil.which("npm", path=tools), "pack", "--pack-destination", folder
    subprocess.run(command, cwd=PLAYER, env=environment, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        archive.extractall(folder, filter="data")
    (folder / "node_modules").mkdir()
    (folder / "package").rename(folder / "node_modules" / "volucap-player")
    write_groups(folder / "take.vgs", [figure_frames()])
    return folder


def test_the_element_needs_one_script(page, client):
    script = '<script type="module" src="node_modules/volucap-player/dist/standalone.js"></script>'
    (client / "index.html").write_text(f'{script}<volucap-player src="take.vgs" style="height: 350px; width: 300px">')
    with hosting(client) as url:
        assert shown_frame(picture(opened(page, url))) == pytest.approx(1, abs=0.2)


def test_a_take_is_a_typed_object_in_the_clients_own_scene(page, client):
    source, peers = shutil.copy(Path(__file__).with_name("own_scene.ts"), client), PLAYER / "node_modules"
    paths = {"three": [f"{peers}/@types/three"], "@sparkjsdev/spark": [f"{peers}/@sparkjsdev/spark/dist/types"]}
    options = {"strict": True, "noEmit": True, "skipLibCheck": True, "module": "preserve", "paths": paths}
    (client / "tsconfig.json").write_text(json.dumps({"compilerOptions": options, "files": ["own_scene.ts"]}))
    node("node_modules/typescript/bin/tsc", "--project", client)
    bundle(source, client / "own.js")
    (client / "own.html").write_text('<body style="margin: 0"><script type="module" src="own.js"></script>')
    with hosting(client) as url:
        page.goto(f"{url}own.html")
        for _ in range(300):
            image = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
            if place_of(image, BLUE) is not None:
                break
            page.wait_for_timeout(200)
    assert shown_frame(image) == pytest.approx(3, abs=0.2) and place_of(image, GREEN)[0] < place_of(image, RED)[0] - 40
