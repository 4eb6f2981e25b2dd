import pytest

from tests.support.avatars import tube_body
from tests.support.skeletons import standing
from tests.support.takes import copy_of
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.choices import MaskSource
from volucap_gs.pipeline.avatars import views
from volucap_gs.pipeline.performers import open_source
from volucap_gs.runs.events import RunLog


@pytest.fixture(autouse=True)
def tubes(monkeypatch):
    monkeypatch.setattr(views, "load_surface", lambda *_: tube_body())


def loader_of(take, **flags):
    source = open_source(str(take), TakeArguments(**flags))
    return views.PerformerViews(source, {1: [standing(1)]}, 1, None, RunLog(lambda event: None))


def test_one_cameras_mask_is_made_from_the_plate_as_with_the_whole_rig(small_take):
    (made,), (given,) = (loader_of(small_take, masks=each).load(1, ["CAM03"]) for each in (MaskSource.PLATE, None))
    assert made.subject_pixels == pytest.approx(given.subject_pixels, rel=0.1)


def test_a_damaged_mask_is_named(small_take, tmp_path):
    take = copy_of(small_take, tmp_path)
    (take / "masks" / "CAM03" / "000001.png").write_bytes(b"damaged")
    loader = loader_of(take)
    assert [view.camera.name for view in loader.load(1, ["CAM01", "CAM03"])] == ["CAM01"]
    assert loader.log.warnings[0].startswith("Frame 1: CAM03 is left out")
