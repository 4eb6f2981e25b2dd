"""What a command asks of a run."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from volucap_gs.config.settings import Outputs, Settings
from volucap_gs.core.outputs import OutputSet
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import CalibrationCheck, Job
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.take import Take


@dataclass(frozen=True)
class RunConfig:
    take: Take
    settings: Settings = field(default_factory=Settings)
    outputs: Outputs = field(default_factory=Outputs)
    out: Path | None = None
    out_root: Path = Path("volucap-out")
    frames: str | None = None
    device: str = "auto"
    overwrite: bool = False
    redo: str | None = None  # finished frames that may be made again from less, or over an edit
    live: bool = False  # send the listener previews of the splats in training
    sources: dict[str, str] = field(default_factory=dict)  # where the take's parts were found; stored in the plan
    kept_flags: tuple[str, ...] = ()  # those that are as an earlier command gave them
    stage: StageSpace | None = None  # set if the take is archived, so that it has no cameras to find it from
    checks_calibration: bool = False
    calibration_check: CalibrationCheck | None = None  # made beforehand, to be used as it is

    @property
    def wants_calibration_check(self) -> bool:
        return self.checks_calibration or self.calibration_check is not None

    def folder_for(self, job: Job) -> Path:
        if job == "train":
            return self.out_folder(self.settings.mode)
        return replace(self, settings=self.settings.without_training()).out_folder("prepared")

    def out_folder(self, label: str) -> Path:
        out = self.out or self.out_root / self.take.name / self.settings.folder_name(label)
        OutputSet.in_folder(out, RunFolder.OWN_FOLDERS).require_apart_from([self.take.folder])
        return out
