"""A run's output folder: its paths, its lock, and writing to it."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from volucap_gs.core.checksums import ChecksumCache
from volucap_gs.core.errors import UserError
from volucap_gs.core.lock import Lock
from volucap_gs.core.manifest import Manifest, set_aside
from volucap_gs.core.publish import atomic_write, temp_folder
from volucap_gs.runs.records import FrameInputs, FrameRecord, Plan, PlyRecord, Stored, read_record, record_text
from volucap_gs.runs.report import plan_from_report, read_report

MASK_CHECKS = "mask-checks"
_TICKET = "ticket"
_NUMBERED = "[0-9][0-9][0-9][0-9][0-9][0-9]*"


class RunFolder:
    OWN_FOLDERS = "ply", "colmap", "run"

    def __init__(self, path: Path, take_name: str) -> None:
        self.path = path
        self.ply_folder = path / "ply"
        self.colmap_folder = path / "colmap"
        self.mask_checks = path / MASK_CHECKS
        self.report_path = path / "report.json"
        self.page_path = path / "report.html"
        self.player_path = path / "play.html"
        self.vgs_path = path / f"{take_name}.vgs"
        self.deformation_path = path / f"{take_name}.4dgs"
        self.sound_path = path / f"{take_name}.wav"
        self._take_name = take_name
        self._own = path / "run"
        self._plan_path = self._own / "plan.json"
        self._records = self._own / "frames"
        self._tracks = self._own / "tracks"
        self.windows_folder = self._own / "windows"  # finished windows and the checkpoint
        self.scratch = self._tickets = self._own / "scratch"
        self._wait_for_storage: Callable[[], object] = lambda: None
        self.checksums = ChecksumCache(self._own / "checksums.json")

    def ply_path(self, frame: int) -> Path:
        return self.ply_folder / f"{self._take_name}_{frame:06d}.ply"

    def model_path(self, frame: int) -> Path:
        return self.colmap_folder / f"{frame:06d}"

    def track_path(self, frame: int) -> Path:
        return self._tracks / f"{frame:06d}.safetensors"

    def mattes_path(self, frame: int) -> Path:
        return self._own / "mattes" / f"{frame:06d}.safetensors"

    def original_path(self, frame: int) -> Path:
        """The coded group that held the frame before its PLY was edited."""
        return self._own / "originals" / f"{frame:06d}.group"

    def rewritten_path(self, frame: int, ply: PlyRecord) -> Path:
        """Where a PLY in a new form waits, until its record says so and it can replace the old one."""
        return self._own / "rewritten" / f"{frame:06d}_{ply.axes}_{ply.sh_degree}.ply"

    def commit_rewrite(self, record: FrameRecord) -> None:
        if record.ply and (waiting := self.rewritten_path(record.frame, record.ply)).is_file():
            self.manifest(record.frame).publish({self.ply_path(record.frame): waiting}, self.scratch)

    def _finish_rewrites(self) -> None:
        for waiting in list(self._own.glob("rewritten/[0-9]*_*.ply")):
            if record := self._read(FrameRecord, self._record_path(int(waiting.name.partition("_")[0]))):
                self.commit_rewrite(record)
            waiting.unlink(missing_ok=True)

    def _record_path(self, frame: int) -> Path:
        return self._records / f"{frame:06d}.json"

    def _inputs_path(self, frame: int) -> Path:
        return self._own / "inputs" / f"{frame:06d}.json"

    def _copy_of(self, path: Path) -> Path:
        return self._own / "copies" / path.name

    def manifest(self, frame: int | None = None) -> Manifest:
        """Of a frame's files, or of the whole take's. Each has one writer, however many workers a run has."""
        name = "take" if frame is None else f"{frame:06d}"
        return Manifest(self._own / "manifests" / f"{name}.json", self.path, self.checksums)

    @contextmanager
    def publish_result(self, target: Path, frame: int | None = None) -> Iterator[Path]:
        """For a file that users open, and so may have edited."""
        with self.temp_folder() as folder:
            yield folder / target.name
            self.manifest(frame).publish({target: folder / target.name}, self.scratch, self.require_ticket)

    @contextmanager
    def temp_folder(self) -> Iterator[Path]:
        self.require_ticket()
        with temp_folder(self.scratch) as folder:
            yield folder
            self.require_ticket()

    @contextmanager
    def publish(self, target: Path) -> Iterator[Path]:
        """For a file under `run/`."""
        self.require_ticket()
        with atomic_write(target, self.scratch) as temp:
            yield temp
            self.require_ticket()

    def require_own(self) -> None:
        if not (self._plan_path.exists() or self._copy_of(self._plan_path).exists() or self.has_results()):
            for taken in (self.ply_folder, self.colmap_folder, self.report_path, self.vgs_path, self.deformation_path):
                if taken.is_file() or any(taken.glob("*")):
                    raise UserError(f"{taken} was not made by volucap-gs: move it away, or choose another --out.")

    def lock(self) -> Lock:
        """Call `take_over` once it is held."""
        self.require_own()
        self._own.mkdir(parents=True, exist_ok=True)
        return Lock(
            self._own / "lease", f"Another run is writing to {self.path}: wait for it, or choose another --out."
        )

    def take_over(self) -> None:
        """Revokes the tickets of earlier writers, which may only be suspended, and clears up after them."""
        shutil.rmtree(self._tickets, ignore_errors=True)
        self._finish_rewrites()

    def issue_ticket(self) -> str:
        """A fencing token: the lock's holder lets a job write, in this process or any other."""
        ticket = secrets.token_hex(6)
        (self._tickets / ticket).mkdir(parents=True)
        (self._tickets / ticket / _TICKET).touch()
        return ticket

    def revoke(self, ticket: str) -> None:
        """Its temp files go too, so none of them can be published."""
        with suppress(OSError):
            (self._tickets / ticket / _TICKET).unlink()
        shutil.rmtree(self._tickets / ticket, ignore_errors=True)

    def write_with(self, ticket: str, wait_for_storage: Callable[[], object] = lambda: None) -> None:
        self.scratch, self._wait_for_storage = self._tickets / ticket, wait_for_storage

    def require_ticket(self) -> None:
        if self.scratch != self._tickets and not os.path.isfile(self.scratch / _TICKET):  # noqa: PTH113 (never raises)
            self._wait_for_storage()
            if not (self.scratch / _TICKET).is_file():
                raise UserError(f"{self.path} is out of reach, or another run has taken it over: run this again.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as held:
            lock = self.lock()
            lock.acquire()
            held.callback(lock.release)
            self.take_over()
            ticket = self.issue_ticket()
            held.callback(setattr, self, "scratch", self._tickets)
            held.callback(self.revoke, ticket)
            self.write_with(ticket)
            yield

    def _read(self, kind: type[Stored], path: Path) -> Stored | None:
        return read_record(kind, path) or read_record(kind, self._copy_of(path))

    def _write_twice(self, path: Path, record: Stored) -> None:
        """Files that are already right are left alone."""
        text = record_text(record)
        for each in (path, self._copy_of(path)):
            if not each.is_file() or each.read_bytes() != text.encode():
                self.write_text(each, text)

    def write_text(self, path: Path, text: str) -> None:
        with self.publish(path) as temp:
            temp.write_bytes(text.encode())

    def plan(self) -> Plan | None:
        found = self._read(Plan, self._plan_path)
        return found or (plan_from_report(self.report_path) if self.has_results() else None)

    def write_plan(self, plan: Plan) -> None:
        self._write_twice(self._plan_path, plan)

    def record_numbers(self) -> set[int]:
        paths = (path for each in (self._records, self._own / "copies") for path in each.glob(f"{_NUMBERED}.json"))
        return {int(path.stem) for path in paths if path.stem.isdigit()}

    def has_results(self) -> bool:
        return bool(self.record_numbers())

    def records(self) -> dict[int, FrameRecord]:
        """In order. A record is read from its copy if need be, or else from the report."""
        found = {frame: self._read(FrameRecord, self._record_path(frame)) for frame in sorted(self.record_numbers())}
        if None in found.values() and (report := read_report(self.report_path)):
            found |= {each.frame: each for each in report.frames if found.get(each.frame, each) is None}
        return {frame: record for frame, record in found.items() if record}

    def record_time(self, frame: int) -> float:
        return max(
            path.stat().st_mtime
            for path in (self._record_path(frame), self._copy_of(self._record_path(frame)))
            if path.exists()
        )

    def write_record(self, record: FrameRecord) -> None:
        self._write_twice(self._record_path(record.frame), record)

    def inputs(self, record: FrameRecord) -> FrameInputs | None:
        found = read_record(FrameInputs, self._inputs_path(record.frame))
        return found if found and found.fingerprint == record.fingerprint else None

    def write_inputs(self, frame: int, inputs: FrameInputs) -> None:
        self.write_text(self._inputs_path(frame), record_text(inputs))

    def remove_ply(self, frame: int) -> None:
        if not self.manifest(frame).remove([self.ply_path(frame)], self.scratch):
            self.track_path(frame).unlink(missing_ok=True)

    def result_bytes(self) -> int:
        return sum(path.stat().st_size for own in self.OWN_FOLDERS for path in (self.path / own).rglob("*"))

    def clear(self) -> None:
        """Removes the results. Those that were edited are set aside, and other files stay."""
        listed = {int(path.stem) for path in (self._own / "manifests").glob(f"{_NUMBERED}.json") if path.stem.isdigit()}
        for frame in sorted(self.record_numbers()):
            self._record_path(frame).unlink(missing_ok=True)
            self._copy_of(self._record_path(frame)).unlink(missing_ok=True)
        for manifest in map(self.manifest, (None, *listed)):
            paths = manifest.paths
            for edited in manifest.remove(paths, self.scratch):
                set_aside(edited, self.path)
            manifest.remove(paths, self.scratch)
            self.remove_empty_folders(paths)
        for name in ("groups", "windows", "tracks", "inputs", "mattes", "originals", "manifests"):
            for path in (self._own / name).glob(f"{_NUMBERED}.*"):
                path.unlink()
        (self.windows_folder / "checkpoint.safetensors").unlink(missing_ok=True)

    def remove_empty_folders(self, files: list[Path]) -> None:
        """Those that held these files."""
        inside = {folder for path in files for folder in path.parents if self.path in folder.parents}
        for folder in sorted(inside, reverse=True):
            with suppress(OSError):
                folder.rmdir()
