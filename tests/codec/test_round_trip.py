from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.codec.decoding import decode
from tests.support.moving_splats import assert_close, in_order_of, moving_frames
from volucap_gs.codec import encoder
from volucap_gs.codec.context_model import ContextModel
from volucap_gs.codec.delta import FrameDelta, Sparse
from volucap_gs.codec.fidelity import fidelity
from volucap_gs.codec.group import FrameEntry, Group, Ids
from volucap_gs.codec.layout import NODE_PLANE, planes
from volucap_gs.codec.plane_coder import PlaneCoder, new_contexts
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.runs.groups import encode_group
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def psnr_of(frames, blob):
    return fidelity([(frames[-1].splats, list(decode(blob))[-1].splats)]).psnr


def sizes_in(blob):
    return [entry.size for entry in Group.unpacked(blob).entries]


@SEEDED
@given(st.lists(st.lists(st.just(0) | st.integers(-(2**31), 2**31 - 1), max_size=300), max_size=4))
def test_planes_are_lossless(columns):
    writer, contexts = PlaneCoder.encoding(50_000), new_contexts()
    for values in columns:
        writer.matrix(contexts, len(values), 1, np.array(values, np.int32))
    reader, contexts = PlaneCoder.decoding(packed := writer.bytes_written()), new_contexts()
    assert [reader.matrix(contexts, len(values), 1, None)[:, 0].tolist() for values in columns] == columns
    assert reader.bytes_read == len(packed)


def test_skewed_values_take_little_more_than_their_entropy():
    values = np.random.default_rng(0).choice([0, 1, -1, 5], (20_000, 3), p=(odds := np.array([0.9, 0.04, 0.04, 0.02])))
    (writer := PlaneCoder.encoding(50_000)).matrix(new_contexts(), *values.shape, values)
    assert 8 * len(writer.bytes_written()) == pytest.approx(-values.size * odds @ np.log2(odds), rel=0.04)


def test_identical_splats_still_take_a_byte_each():
    births, entry = dict.fromkeys([NODE_PLANE, *planes(0)], Sparse.of(np.zeros(1))), FrameEntry(1, 3000, 3000, 1, 0)
    packed = ContextModel(0, Ids.NONE).encode(FrameDelta(births=births), entry)
    assert len(packed) == 3000
    assert ContextModel(0, Ids.NONE).decode(packed, entry).births.keys() == births.keys()


@SEEDED
@given(
    fractions=st.lists(st.sampled_from([0, 0.01, 0.3, 0.9, 1]), min_size=1, max_size=4),
    sh_degree=st.integers(0, 3),
    scale=st.sampled_from([0.001, 1, 1000]),
    offset=st.sampled_from([0, 5e6]),
    id_offset=st.integers(-(2**62), 2**62),
    seed=st.integers(0, 99),
)
def test_any_births_and_deaths_round_trip(fractions, sh_degree, scale, offset, id_offset, seed):
    rng, world, frames = np.random.default_rng(seed), Similarity(scale, np.eye(3), np.full(3, offset * scale)), []
    for frame, fraction in zip(moving_frames(150, len(fractions), sh_degree, 0.1, seed=seed), fractions, strict=True):
        rows = rng.permutation(150)[: round(150 * fraction)]
        frames.append(SplatFrame(frame.number**3, frame.splats.rows(rows).moved(world), frame.ids[rows] + id_offset))
    for source, found in zip(frames, decode(encode_group(frames, 100)), strict=True):
        assert (found.number, found.is_key) == (source.number, source is frames[0])
        splats = in_order_of(source, found)
        if len(splats):
            assert_close(splats, source.splats, position=0.01 * scale, size=0.25, opacity=0.03, sh=0.1)
            assert_close(splats, source.splats, np.median, position=0.002 * scale, rotation=2, sh=0.02)


def test_errors_do_not_build_up_and_motion_is_nearly_free():
    frames = list(moving_frames(2000, 25, 3, turnover=0, drift=0))
    blob = encode_group(frames)
    decoded = list(decode(blob))
    first, last = (fidelity([(frames[at].splats, decoded[at].splats)]).psnr for at in (0, -1))
    assert last > first - 1.5 > 40
    key, *later = sizes_in(blob)
    assert np.mean(later) < 0.06 * key  # so positions, rotations and SH all follow the nodes


def test_a_still_subject_stays_still():
    first = next(moving_frames(1000))
    decoded = list(decode(encode_group(replace(first, number=number) for number in range(5))))
    assert_close(decoded[3].splats, decoded[4].splats, np.median, position=0, rotation=0, size=0, opacity=0, sh=0)


def test_decoding_in_chunks_gives_the_same_bits(monkeypatch):
    blob = encode_group(moving_frames(500, 3, 2, drift=0.1))
    *_, whole = decode(blob)
    monkeypatch.setattr("volucap_gs.codec.decoder_state._CHUNK_ROWS", 37)
    *_, shared = decode(blob)
    for name, array in vars(whole.splats).items():
        assert_array_equal(getattr(shared.splats, name), array)


def test_a_higher_quality_gives_more_bytes_and_a_higher_psnr():
    frames = list(moving_frames(1500, 3))
    blobs = [encode_group(frames, quality) for quality in (20, 50, 80)]
    assert (np.diff([len(blob) for blob in blobs]) > 0).all()
    assert (np.diff([psnr_of(frames, blob) for blob in blobs]) > 5).all()
    assert encode_group(frames) == blobs[1]


def test_pruning_drops_hidden_splats_and_keeps_visible_ones():
    body = next(moving_frames(4000)).splats
    body = replace(body, opacity_logits=body.opacity_logits + 6, log_scales=body.log_scales + 0.5)
    faint = body.rows(slice(500))
    faint = replace(faint, means=faint.means * [0.1, 0.3, 0.1] + [0, 0.5, 0], opacity_logits=np.full(500, -2))
    frames = [SplatFrame(7, Splats.joined(body, faint), np.arange(4500)[::-1])]
    (found,) = decode(blob := encoder.encode_group(frames, encoder.EncodeOptions(prune=True)))
    assert not (np.hypot(*found.splats.means[:, ::2].T) < 0.05).any()
    assert_array_equal(found.ids, (7 << 32) + np.arange(len(found.splats)))
    assert psnr_of(frames, blob) > 38


def test_a_prop_that_appears_gets_nodes_of_its_own():
    frames, ball = list(moving_frames(1000, 4, turnover=0, drift=0)), next(moving_frames(200, seed=1)).splats
    for at in (1, 2, 3):
        thrown = ball.moved(Similarity(0.3, np.eye(3), np.array([2, 0.3 * at, 0])))
        frames[at] = replace(frames[at], splats=Splats.joined(frames[at].splats, thrown), ids=np.arange(1200))
    entries = Group.unpacked(encode_group(frames)).entries
    assert entries[1].nodes > entries[0].nodes
    assert entries[3].size < entries[1].size / 2


def test_extreme_but_finite_values_are_coded():
    frame = next(moving_frames(100))
    frame.splats.log_scales[:3] = [[-1e30], [200], [-50]]
    frame.splats.opacity_logits[3:5] = 1e30, -1e30
    frame.splats.sh[5], frame.splats.quats_wxyz[6], frame.splats.means[7:30] = 1e20, 0, 1
    found = in_order_of(frame, list(decode(encode_group([frame, replace(frame, number=2)])))[1])
    assert all(np.isfinite(array).all() for array in vars(found).values())
    assert found.opacity_logits[3] > 10 > -10 > found.opacity_logits[4]
    assert_close(found.rows(slice(30, None)), frame.splats.rows(slice(30, None)), position=0.05)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "not finite"), (1e9, "too far from the rest")])
def test_what_cannot_be_stored_is_named(value, message):
    frame = next(moving_frames(100))
    frame.splats.means[0] = value
    with pytest.raises(UserError, match=f"Frame 1 .*{message}"):
        encode_group([frame])
