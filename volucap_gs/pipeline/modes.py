"""Which job trains each mode."""

from volucap_gs.core.choices import Mode
from volucap_gs.pipeline.frame_job import FrameJob
from volucap_gs.pipeline.job import Job
from volucap_gs.pipeline.run import Run
from volucap_gs.pipeline.window_job import WindowJob
from volucap_gs.render.backend import Backend


def job_for(run: Run, backend: Backend) -> Job:
    return (WindowJob if run.request.settings.mode is Mode.FOUR_D else FrameJob)(run, backend)
