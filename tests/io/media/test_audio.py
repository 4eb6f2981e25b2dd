import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.stored_runs import samples_of, write_counting_wav
from volucap_gs.core.errors import UserError
from volucap_gs.runs.groups import write_sidecar
from volucap_gs.scene.sequence import Sound


def test_the_cut_is_exact_to_the_sample(tmp_path):
    source = Sound(write_counting_wav(tmp_path / "Ton ü.wav", 3), first_frame=100)
    assert write_sidecar(source, tmp_path / "a.wav", [125, 126, 160], 25) is None
    assert_array_equal(samples_of(tmp_path / "a.wav"), np.arange(8000, 19520)[:, None] * [1, -1])


def test_silence_keeps_short_audio_in_sync(tmp_path):
    warning = write_sidecar(Sound(write_counting_wav(tmp_path / "in.wav", 0.5), 26), tmp_path / "a.wav", [1, 50], 25)
    assert "ends 0.50 s before the last frame" in warning
    assert_array_equal(samples_of(tmp_path / "a.wav")[:, 0], np.pad(np.arange(4000), (8000, 4000)))


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.m4a", "aac"), ("a.mp3", "mp3")])
def test_a_click_in_a_compressed_file_stays_on_its_frame(tmp_path, name, codec):
    samples = np.zeros((1, 48000), np.float32)
    samples[0, 24000 - 20 : 24000 + 21] = 0.8 * np.hanning(41)
    with av.open(str(tmp_path / name), "w") as container:
        stream, frame = (
            container.add_stream(codec, 48000, layout="mono"),
            av.AudioFrame.from_ndarray(samples, "fltp", "mono"),
        )
        frame.sample_rate, frame.pts = 48000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    write_sidecar(Sound(tmp_path / name, 1), tmp_path / "a.wav", [11, 20], 25)
    assert samples_of(tmp_path / "a.wav").argmax() == pytest.approx(4800, abs=4)


@pytest.mark.parametrize(
    ("data", "message"), [(None, "does not exist"), (b"", "cannot be read"), (b"notes", "cannot be read")]
)
def test_a_bad_file_is_named_and_nothing_is_written(tmp_path, data, message):
    if data is not None:
        (tmp_path / "in.wav").write_bytes(data)
    with pytest.raises(UserError, match=rf"in\.wav {message}"):
        write_sidecar(Sound(tmp_path / "in.wav", 1), tmp_path / "a.wav", [1], 25)
    assert not (tmp_path / "a.wav").exists()
