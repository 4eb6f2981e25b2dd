"""Decodes a group as a user would: from a `.vgs`, through `open_sequence`."""

import tempfile
from pathlib import Path

from volucap_gs import open_sequence
from volucap_gs.codec.container import write_container
from volucap_gs.scene.sequence import SequenceFacts


def decode(blob):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "group.vgs")
        write_container(path, SequenceFacts("group"), [blob])
        yield from open_sequence(path)
