import pytest

from volucap_gs.core.listing import listed_ranges, natural_order


@pytest.mark.parametrize(
    "names",
    [
        ["2", "10", "CAM", "CAM01", "CAM1", "cam1", "CAM1.jpg", "cam2", "CAM10", "CAM-1", "CAM_1"],
        ["a1.5", "a1.10", "a-1", "a-2", "inf", "nan"],
        ["Unten", "Vorne", "\u00dcber"],
        ["Unten", "U\u0308ber", "Vorne"],
    ],
    ids=["numbers and case", "no signs or decimals", "composed accents", "decomposed accents"],
)
def test_the_order_that_stored_runs_depend_on(names):
    backwards = names[::-1]
    assert sorted(backwards, key=natural_order) == names


def test_consecutive_numbers_are_listed_as_ranges():
    assert listed_ranges({7, 3, 1, 2}) == "1-3, 7"
