"""Run folders and sound files made without training."""

import wave

import numpy as np
from scipy.spatial.transform import Rotation

from volucap_gs.core.checksums import file_checksum
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.splats.ply import write_ply
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import Track, write_track
from volucap_gs.runs.records import FrameRecord, Plan, PlyRecord, StoredSimilarity

STAGE_FROM_CALIBRATION = Similarity(0.001, Rotation.from_euler("x", -90, True).as_matrix(), np.array([0.2, 0, -0.1]))
SAMPLE_RATE = 8000


def write_run(path, frames, stage_from_calibration=STAGE_FROM_CALIBRATION):
    """Its PLYs are in the calibration's axes, Z up and in millimetres, and padded to SH degree 3."""
    folder = RunFolder(path, "REC001")
    facts = {"start_timecode": "10:00:00:23", "stage_from_calibration": StoredSimilarity.of(stage_from_calibration)}
    settings = {"sh_degree": frames[0].splats.sh_degree}
    folder.write_plan(Plan(job="train", take="REC001", source="REC001", settings=settings, **facts))
    for frame in frames:
        ply_path, track_path = folder.ply_path(frame.number), folder.track_path(frame.number)
        with folder.publish_result(ply_path, frame.number) as temp:
            write_ply(temp, frame.splats.moved(stage_from_calibration.inverse()).with_sh_degree(3), True)
        with folder.publish(track_path) as temp:
            write_track(temp, Track(frame.ids, np.zeros((len(frame.ids), 3))))
        form = {"axes": "calibration", "sh_degree": 3, "from_calibration": StoredSimilarity.of(Similarity())}
        ply = PlyRecord(bytes=ply_path.stat().st_size, checksum=file_checksum(ply_path), **form)
        usual = {"fingerprint": "", "cameras": 1, "points": 1, "prepare_seconds": 0, "coded_quality": 50}
        track = {"track_bytes": track_path.stat().st_size, "track_checksum": file_checksum(track_path)}
        folder.write_record(FrameRecord(frame=frame.number, ply=ply, is_key=frame.is_key, **usual, **track))
    return folder


def write_counting_wav(path, seconds):
    """Stereo: the left channel counts its samples, and the right counts down."""
    count = np.arange(round(seconds * SAMPLE_RATE))
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(np.stack([count, -count], 1).astype("<i2").tobytes())
    return path


def samples_of(path):
    """[samples, channels] of a 24-bit WAV, in 16-bit steps."""
    with wave.open(str(path)) as file:
        assert file.getsampwidth() == 3
        data = np.frombuffer(file.readframes(file.getnframes()), np.uint8).reshape(-1, file.getnchannels(), 3)
    return data[..., 1:].copy().view("<i2")[..., 0]
