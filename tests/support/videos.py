"""Small videos, written without the code under test."""

from fractions import Fraction

import av

_FINE = {"libx264": {"crf": "8", "g": "12"}, "mpeg4": {"qmax": "2"}}


def write_video(
    path, images, rate=25, codec="libx264", times=None, timecode=None, colours=None, options=None, rotation=0
):
    """`times` counts frames, so that one can be skipped. `colours` names the matrix, as ITU709."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, _FINE.get(codec, {}) | (options or {}))
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = "yuv422p10le" if codec == "prores" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        if timecode:
            stream.metadata["timecode"] = timecode
        if colours:
            stream.codec_context.colorspace = 1
        for time, image in zip(times or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame = frame.reformat(format=stream.pix_fmt, dst_colorspace=colours)
            frame.pts, frame.time_base = time, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
