"""Puts the images of a frame's faulty masks in the run's folder."""

from contextlib import suppress

from volucap_gs.dataset.frames import Frame
from volucap_gs.io.media.images import write_image
from volucap_gs.pipeline.run import Run


def publish_mask_images(run: Run, frame: Frame) -> None:
    """Also removes those of faults that have been fixed since."""
    folder, name = run.folder.mask_checks, f"{frame.number:06d}.png"
    for stale in list(folder.glob(f"*/{name}")):
        if stale.parent.name not in frame.mask_images:
            with suppress(OSError):  # a viewer holds the image, or other frames' remain
                stale.unlink()
                stale.parent.rmdir()
                folder.rmdir()
    for subfolder, image in frame.mask_images.items():
        with run.folder.publish(folder / subfolder / name) as draft:
            write_image(draft, image)
