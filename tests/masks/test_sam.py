"""The prompting, against a stand-in for the model. The model itself is run by the acceptance tests."""

import shutil

import cv2
import numpy as np
import pytest

from tests.masks.test_plate import mean_overlap
from tests.support.masks import read_mask
from tests.support.takes import frame_of
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import UserError
from volucap_gs.dataset import mask_sources
from volucap_gs.dataset.frames import load_frame
from volucap_gs.masks import sam
from volucap_gs.masks.sam import Proposal

RED, GREEN, BLUE = range(3)


class ColourPicker:
    """Knows red things from green ones, as SAM knows a person from a hat, and offers only what it is pointed at."""

    calls = 0

    def __call__(self, image):
        self.calls += 1
        things = []
        for channel in RED, GREEN:
            others = np.delete(image, channel, -1).max(-1)
            count, labels = cv2.connectedComponents(np.uint8(image[..., channel] > others + 100.0))
            things += [labels == label for label in range(1, count)]

        def propose(prompt):
            asked = np.zeros(image.shape[:2], bool)
            size = np.array(asked.shape[::-1])
            if prompt.box is not None:
                left, top, right, bottom = (prompt.box * [*size, *size]).astype(int)
                asked[top:bottom, left:right] = True
            asked[tuple((prompt.points * size).astype(int).T[::-1])] = True
            chosen = sorted(things, key=lambda thing: -np.count_nonzero(thing & asked))[:1] or [asked & False]
            return [Proposal(np.where(thing & asked.any(), 8, -8).astype(np.float32), 0.9) for thing in chosen]

        return propose


@pytest.fixture
def picker(monkeypatch):
    picker = ColourPicker()
    monkeypatch.setattr(mask_sources, "load_sam", lambda name, device: picker)
    monkeypatch.setattr(mask_sources, "require_sam", lambda: None)
    return picker


@pytest.fixture
def painted(take):
    """A grey studio, a red performer, and in CAM05 a green head."""
    for path in take.glob("*/**/*.jpg"):
        image = cv2.cvtColor(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), cv2.COLOR_GRAY2BGR)
        if path.parent.name != "cleanplate":
            mask = read_mask(take / "masks" / path.parent.name / path.with_suffix(".png").name)
            image[mask] = 0, 0, 255
            if path.parent.name == "CAM05":
                mask[np.flatnonzero(mask.any(1))[28] :] = False
                image[mask] = 0, 255, 0
        cv2.imwrite(str(path.with_suffix(".png")), image)
        path.unlink()
    return take


@pytest.mark.parametrize("source", ["plate", "motion", "none"])
def test_prompts_find_the_performer_and_the_hull_restores_a_missed_part(painted, picker, source):
    if source != "plate":
        shutil.rmtree(painted / "cleanplate")
    if source == "none":
        for path in painted.glob("frames/*/00000[23].png"):
            path.unlink()
    _, frame = frame_of(painted, masks="sam")
    assert (frame.warnings, len(frame.views)) == ([], 16)
    assert mean_overlap(frame, painted) > 0.97
    head = read_mask(painted / "masks/CAM05/000001.png") & (
        cv2.imread(str(painted / "frames/CAM05/000001.png"))[..., 1] == 255
    )
    assert np.mean(frame.mattes["CAM05"].levels()[head] >= 128) > 0.9


def test_an_empty_stage_is_not_segmented_and_a_frame_is_segmented_once(painted, picker):
    for plate in painted.glob("cleanplate/*"):
        shutil.copy(plate, painted / "frames" / plate.stem / "000002.png")
    dataset, frame = frame_of(painted, 2, masks="sam")
    assert (frame.warnings, picker.calls) == (["The stage is empty."], 0)
    load_frame(dataset, 1, Settings(masks="sam"))
    calls = picker.calls
    load_frame(dataset, 1, Settings(masks="sam"))
    assert 16 <= calls == picker.calls


def test_without_the_extra_the_remedy_is_given(prop_take, monkeypatch):
    monkeypatch.setattr(sam, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r'pip install "volucap-gs\[sam\]"'):
        frame_of(prop_take, masks="sam")
