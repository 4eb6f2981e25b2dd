import pytest

from volucap_gs.scene.timing import later_timecode


@pytest.mark.parametrize(
    ("start", "frames", "fps", "expected"),
    [
        ("10:00:00:20", 5, 25, "10:00:01:00"),
        ("23:59:59:24", 1, 25, "00:00:00:00"),
        ("01:00:00:00", -1, 23.976, "00:59:59:23"),
        ("00:00:59:29", 1, 29.97, "00:01:00:00"),
        ("00:00:59;29", 1, 29.97, "00:01:00;02"),
        ("00:01:59;29", 1, 29.97, "00:02:00;02"),
        ("00:09:59;29", 1, 29.97, "00:10:00;00"),
        ("00:00:00;00", 107892, 29.97, "01:00:00;00"),
        ("00:00:59;59", 1, 59.94, "00:01:00;04"),
        ("reel 4", 0, 25, "reel 4"),
        ("reel 4", 1, 25, None),
        (None, 1, 25, None),
    ],
)
def test_later(start, frames, fps, expected):
    assert later_timecode(start, frames, fps) == expected
