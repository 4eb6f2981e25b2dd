import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.avatars import tube_body
from tests.support.priors import untrained_prior
from volucap_gs import UserError
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.settings import resolve_prior_settings
from volucap_gs.io.array_file import read_arrays, write_arrays
from volucap_gs.prior.file import read_prior, write_prior
from volucap_gs.prior.network import prior_shapes


@pytest.fixture
def stored(tmp_path):
    write_prior(path := tmp_path / "a.prior", untrained_prior())
    return path


def with_header(arrays, **fields):
    return {"header": np.frombuffer(json.dumps(json.loads(arrays["header"].tobytes()) | fields).encode(), np.uint8)}


def test_it_reads_back_whole(stored):
    found, expected = read_prior(stored), untrained_prior()
    assert found.header == expected.header
    for own, other in zip(found[1:], expected[1:], strict=True):
        assert own.keys() == other.keys()
        assert_array_equal(*(np.concatenate([each[name].ravel() for name in own]) for each in (own, other)))


def test_version_1_keeps_its_weights_shapes():
    shapes = prior_shapes(16)
    assert (len(shapes), sum(map(np.prod, shapes.values()))) == (54, 718_292)
    assert (shapes["texture.weight"], shapes["head.weight"]) == ((16, 21, 3, 3), (20, 16, 1, 1))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda arrays: {"start/head.bias": arrays["start/head.bias"][:-1]}, "is damaged"),
        (lambda arrays: {"enhancer/head.bias": np.full(4, np.nan, "f4")}, "is damaged"),
        (lambda arrays: with_header(arrays, format="volucap-avatar"), "or is no prior"),
        (lambda arrays: with_header(arrays, settings={"prior_texels": 10**9}), "is damaged"),
        (lambda arrays: with_header(arrays, version=2), "version 2.*upgrade"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(stored, change, expected):
    arrays, _ = read_arrays(stored)
    write_arrays(stored, arrays | change(arrays))
    with pytest.raises(UserError, match=rf"a\.prior .*{expected}"):
        read_prior(stored)


def test_damaged_bytes_are_refused(stored):
    for data in b"", stored.read_bytes()[:-1], pickle.dumps({}):
        stored.write_bytes(data)
        with pytest.raises(UserError, match="is damaged"):
            read_prior(stored)


def test_it_fits_any_build_of_its_body_and_no_other_body(stored):
    read_prior(stored).require_body(tube_body(thighs=2), stored)
    with pytest.raises(UserError, match=r"a\.prior was trained for another body"):
        read_prior(stored).require_body(replace(tube_body(), quad_uvs=1 - tube_body().quad_uvs), stored)


def test_the_profile_has_the_papers_size_and_steps_win_over_it():
    settings = resolve_prior_settings(TakeArguments(profile="ELITE", steps="1k"))
    assert sum(map(np.prod, prior_shapes(settings.prior_width).values())) == pytest.approx(36e6, rel=0.03)
    assert (settings.prior_steps, settings.enhancer_steps) == (1000, 400)
