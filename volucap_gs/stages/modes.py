"""Which job trains each mode."""

from volucap_gs.render.backend import Backend
from volucap_gs.stages.frame_job import FrameJob
from volucap_gs.stages.job import Job
from volucap_gs.stages.run import Run


def job_for(run: Run, backend: Backend) -> Job:
    return FrameJob(run, backend)
