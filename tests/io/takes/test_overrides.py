import pytest

from tests.io.samples import camera, chunk, save_image
from volucap_gs.core.errors import UserError
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions


def test_the_owner_file_is_utf8_with_or_without_a_byte_order_mark(tmp_path):
    take, options = tmp_path / "Köln", TakeOptions(out_root=tmp_path / "out")
    save_image(take / "frames/A/1.jpg")
    (take / "calibration.xml").write_text(chunk(camera("A")))
    override = save_image(tmp_path / "out/Köln/overrides/A/1.png")
    owner_file = override.parents[1] / "take.txt"
    for encoding in "utf-8", "utf-8-sig":
        owner_file.write_text(str(take.resolve()), encoding)
        assert open_take(take, options).shots[1]["A"].override == override
    owner_file.write_text(str(take.resolve()), "utf-16")
    with pytest.raises(UserError, match=r"take\.txt is damaged or not UTF-8"):
        open_take(take, options)
