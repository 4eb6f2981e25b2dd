"""Which job trains each mode."""

from volucap_gs.render.backend import Backend
from volucap_gs.scene.choices import Mode
from volucap_gs.stages.frame_job import FrameJob
from volucap_gs.stages.job import Job
from volucap_gs.stages.run import Run
from volucap_gs.stages.window_job import WindowJob


def job_for(run: Run, backend: Backend) -> Job:
    return (WindowJob if run.request.settings.mode is Mode.FOUR_D else FrameJob)(run, backend)
