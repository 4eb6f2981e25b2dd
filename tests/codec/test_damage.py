import json
import struct
import tracemalloc
import zlib
from contextlib import suppress
from dataclasses import replace

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.codec.decoding import decode
from tests.codec.test_stored_versions import VERSION_1_FILE, VERSION_2_FILE
from volucap_gs import UserError, open_sequence
from volucap_gs.codec.layout import MAX_SPLATS
from volucap_gs.runs.groups import coded_frames

SEEDED = settings(max_examples=50, derandomize=True, deadline=None, database=None)
WHOLE = VERSION_1_FILE.read_bytes()
HEADER_END = 16 + struct.unpack_from("<I", WHOLE, 8)[0]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "take.vgs"


@pytest.fixture(scope="module")
def truth():
    return {frame.number: frame.splats for frame in open_sequence(VERSION_1_FILE)}


def write_with_header(path, header, groups):
    text = json.dumps(header).encode()
    path.write_bytes(WHOLE[:8] + struct.pack("<II", len(text), zlib.crc32(text)) + text + groups)


def assert_lost(path, truth, is_lost):
    """`is_lost` tells from a group's first and last byte whether it should fail."""
    sequence, start = open_sequence(path), HEADER_END
    for number, group in enumerate(sequence.groups, 1):
        if is_lost(start, start + group.bytes - 1):
            with pytest.raises(UserError, match=rf"Group {number} of .*take\.vgs \(frames? {group.frames[0]}"):
                sequence.at(group.frames[0])
        else:
            assert_array_equal(sequence.at(group.frames[0]).splats.sh, truth[group.frames[0]].sh)
        start += group.bytes


@SEEDED
@given(at=st.integers(HEADER_END, HEADER_END + 150) | st.integers(HEADER_END, len(WHOLE) - 1), bit=st.integers(0, 7))
def test_a_flipped_bit_fails_only_its_own_group(path, truth, at, bit):
    path.write_bytes(WHOLE[:at] + bytes([WHOLE[at] ^ 1 << bit]) + WHOLE[at + 1 :])
    assert_lost(path, truth, lambda first, last: first <= at <= last)


@SEEDED
@given(size=st.integers(HEADER_END, len(WHOLE) - 1))
def test_a_truncated_file_decodes_up_to_the_cut(path, truth, size):
    path.write_bytes(WHOLE[:size])
    assert_lost(path, truth, lambda first, last: last >= size)


@SEEDED
@given(at=st.integers(0, 16) | st.integers(0, HEADER_END - 1), is_cut=st.booleans())
def test_a_damaged_header_is_named(path, at, is_cut):
    path.write_bytes(WHOLE[:at] if is_cut else WHOLE[:at] + bytes([WHOLE[at] ^ 0x81]) + WHOLE[at + 1 :])
    with pytest.raises(UserError, match=r"take\.vgs"):
        open_sequence(path)


def test_a_newer_version_asks_for_an_upgrade(path):
    path.write_bytes(WHOLE[:4] + struct.pack("<I", 3) + WHOLE[8:])
    with pytest.raises(UserError, match=r"version 3.*upgrade"):
        open_sequence(path)


@pytest.mark.parametrize(
    "wrong", [{"splats": [10**12] * 4}, {"splats": [MAX_SPLATS] * 4}, {"bytes": 10**18}, {"frames": [4, 3, 2, 1]}]
)
def test_a_header_that_contradicts_its_group_is_refused(path, wrong):
    header = json.loads(WHOLE[16:HEADER_END])
    header["groups"][0] |= wrong
    write_with_header(path, header, WHOLE[HEADER_END:])
    with pytest.raises(UserError, match="damaged"):
        open_sequence(path).at(1)


@pytest.mark.parametrize(("count", "fault"), [(MAX_SPLATS, "ends too early"), (2**32 - 1, "counts are impossible")])
@pytest.mark.parametrize("stored", [VERSION_1_FILE, VERSION_2_FILE])
def test_false_counts_allocate_nothing(path, stored, count, fault):
    group = open_sequence(stored).group(2)
    blob = replace(group, entries=[group.entries[0]._replace(splats=count, births=count, nodes=count)]).packed()
    listed = {"frames": [9], "splats": [MAX_SPLATS], "bytes": len(blob)}
    write_with_header(path, json.loads(WHOLE[16:HEADER_END]) | {"groups": [listed]}, blob)
    tracemalloc.start()
    with pytest.raises(UserError, match=f"damaged.*{fault}"):
        open_sequence(path).at(9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@settings(SEEDED, max_examples=200)
@given(
    stored=st.sampled_from([VERSION_1_FILE, VERSION_2_FILE]),
    index=st.integers(0, 3),
    edits=st.lists(st.tuples(st.integers(0, 300) | st.integers(0), st.binary(max_size=6)), max_size=3),
)
def test_wrong_content_under_a_right_checksum_is_an_error_or_a_frame(stored, index, edits):
    group = open_sequence(stored).group(0)
    unpack, pack = (zstandard.decompress, zstandard.compress) if group.version == 1 else (bytes, bytes)
    content, frames, entries = bytearray(unpack(group.frames[index])), group.frames[:], group.entries[:]
    for at, written in edits:
        start = at % (len(content) + 1)
        content[start : start + max(1, len(written))] = written
    frames[index] = pack(content)
    entries[index] = entries[index]._replace(size=len(frames[index]))
    with suppress(UserError):
        for frame, entry in zip(decode(replace(group, entries=entries, frames=frames).packed()), entries, strict=True):
            assert len(frame.splats) == len(frame.ids) == entry.splats


def test_a_damaged_stored_group_lists_no_frames():
    blob = open_sequence(VERSION_1_FILE).group(1).packed()
    assert [list(coded_frames(each)) for each in (blob, blob[:-1], b"")] == [[5, 6], [], []]
