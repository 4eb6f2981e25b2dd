"""Small Metashape files and images, written without the code under test."""

import numpy as np
from PIL import Image

# At (1, 2, 3), looking along +x, with its right along -z.
POSE = "0 0 1 1  0 1 0 2  -1 0 0 3  0 0 0 1"
SIZE = '<resolution width="40" height="30"/>'


def sensor(number=0, terms="<f>50</f>", kind="frame", extra=""):
    calibration = f'<calibration type="{kind}" class="adjusted">{SIZE}{terms}</calibration>' if terms else ""
    return f'<sensor id="{number}" type="{kind}">{SIZE}{extra}{calibration}</sensor>\n'


def camera(label, pose=POSE, extra="", **attributes):
    stated = "".join(f' {key}="{value}"' for key, value in {"sensor_id": 0, **attributes}.items())
    transform = f"<transform>{pose}</transform>" if pose else ""
    return f'<camera label="{label}"{stated}>{transform}{extra}</camera>\n'


def chunk(cameras, sensors=None, extra="", attributes=""):
    return f"<chunk {attributes}><sensors>{sensors or sensor()}</sensors><cameras>{cameras}</cameras>{extra}</chunk>"


def document(*chunks):
    return f'<document version="2.0.0">{"".join(chunks)}</document>'


def save_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.zeros((30, 40, 3), np.uint8) if pixels is None else pixels).save(path, **options)
    return path


def with_alpha(alpha):
    pixels = np.full((30, 40, 4), 255, np.uint8)
    pixels[:, :20, 3] = alpha
    return pixels
