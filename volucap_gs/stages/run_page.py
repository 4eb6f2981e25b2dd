"""A run's `report.html`."""

from volucap_gs.render.backend import Backend
from volucap_gs.runs.report import Report
from volucap_gs.stages.run import Run


def publish_run_page(run: Run, report: Report, backend: Backend) -> None:
    pass
