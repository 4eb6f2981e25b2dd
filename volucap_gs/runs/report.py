"""`report.json`, rebuilt from the frames' records."""

import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from volucap_gs.codec.container import read_header
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import UserError
from volucap_gs.runs.records import CameraCorrection, FrameRecord, Plan, StoredSimilarity
from volucap_gs.runs.verdict import Reason, Verdict, verdict_of

VERSION = 1
_LIBRARIES = "volucap-gs", "torch", "gsplat", "numba", "numpy", "opencv-python-headless", "pycolmap"


class Totals(BaseModel):
    frames: int
    prepare_seconds: float
    train_seconds: float
    mean_splats: int
    ply_bytes: int  # as PLYs, whether or not they are kept
    vgs_bytes: int | None  # none until the run ends
    psnr: float | None
    quarter_size_psnr: float | None = None
    ssim: float | None
    flicker: float | None
    births: int  # in tracked frames
    key_frames: list[int]


class Failure(BaseModel):
    frame: int
    reason: str


class Report(BaseModel):
    version: int = VERSION
    take: str
    verdict: Verdict | None = None  # none in a report from the first release
    versions: dict[str, str]
    device: str | None
    settings: dict[str, Any]
    scored_on: Literal["training cameras", "held-out cameras"]
    held_out: list[str]
    left_out: list[str] = []  # by the calibration check
    totals: Totals
    frames: list[FrameRecord]
    cameras: dict[str, CameraCorrection] = {}
    failures: list[Failure]
    warnings: list[str]


def read_report(path: Path) -> Report | None:
    """None if it is missing or damaged."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > VERSION:
            raise UserError(f"{path} was written by a newer volucap-gs: upgrade.")
        return Report.model_validate(fields)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def plan_from_report(path: Path) -> Plan | None:
    """What the report and the `.vgs` beside it hold of a lost plan, which a version 1 run has no copy of."""
    with suppress(OSError, UserError):
        if report := read_report(path):
            with (vgs := path.with_name(f"{report.take}.vgs")).open("rb") as file:
                facts = read_header(file, vgs).facts()
            return Plan(
                version=1,
                job="train",
                take=report.take,
                source="",
                settings={name: value for name, value in report.settings.items() if name in Settings.model_fields},
                held_out=report.held_out,
                fps=facts.fps,
                audio=report.settings.get("audio"),
                stage_from_calibration=StoredSimilarity.of(facts.stage_from_calibration),
            )
    return None


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 4) if known else None


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "platform": platform.platform()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def build_report(
    plan: Plan,
    resolved: Mapping[str, Any],
    records: Sequence[FrameRecord],
    failures: Mapping[int, str],
    warnings: Sequence[str],
    vgs_bytes: int | None,
    reasons: Sequence[Reason] = (),
) -> Report:
    totals = Totals(
        frames=len(records),
        prepare_seconds=round(sum(record.prepare_seconds for record in records), 2),
        train_seconds=round(sum(record.train_seconds for record in records), 2),
        mean_splats=round(fmean([record.splats for record in records] or [0])),
        ply_bytes=sum(record.ply.bytes for record in records if record.ply),
        vgs_bytes=vgs_bytes,
        psnr=mean_of_known([record.psnr for record in records]),
        quarter_size_psnr=mean_of_known([record.quarter_size_psnr for record in records]),
        ssim=mean_of_known([record.ssim for record in records]),
        flicker=mean_of_known([record.flicker for record in records]),
        births=sum(record.births for record in records if record.parent),
        key_frames=[record.frame for record in records if record.is_key],
    )
    return Report(
        take=plan.take,
        verdict=verdict_of(plan, records, failures, reasons),
        versions=_versions(),
        device="; ".join(sorted({record.device for record in records if record.device})) or None,
        settings={**plan.settings, **resolved},
        scored_on="held-out cameras" if plan.scoring_cameras else "training cameras",
        held_out=plan.scoring_cameras,
        left_out=plan.left_out,
        totals=totals,
        frames=list(records),
        cameras=next((record.corrections for record in records if record.corrections), {}),
        failures=[Failure(frame=frame, reason=reason) for frame, reason in sorted(failures.items())],
        warnings=list(warnings),
    )
