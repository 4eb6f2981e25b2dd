"""A run's output folder: its paths, its lock, and which frames in it are finished."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.lock import Lock
from volucap_gs.core.publish import atomic_write, rename
from volucap_gs.runs.records import FrameRecord, Plan, PlyRecord, read_record

MASK_CHECKS = "mask-checks"
_TICKET = "ticket"


class RunFolder:
    OWN_FOLDERS = "ply", "colmap", "run"

    def __init__(self, path: Path, take_name: str) -> None:
        self.path = path
        self.ply_folder = path / "ply"
        self.colmap_folder = path / "colmap"
        self.mask_checks = path / MASK_CHECKS
        self.report_path = path / "report.json"
        self.page_path = path / "report.html"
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

    def ply_path(self, frame: int) -> Path:
        return self.ply_folder / f"{self._take_name}_{frame:06d}.ply"

    def model_path(self, frame: int) -> Path:
        return self.colmap_folder / f"{frame:06d}"

    def track_path(self, frame: int) -> Path:
        return self._tracks / f"{frame:06d}.safetensors"

    def rewritten_path(self, frame: int, ply: PlyRecord) -> Path:
        """Where a PLY in a new form waits, until its record says so and it can replace the old one."""
        return self._own / "rewritten" / f"{frame:06d}_{ply.axes}_{ply.sh_degree}.ply"

    def commit_rewrite(self, record: FrameRecord) -> None:
        if record.ply and (waiting := self.rewritten_path(record.frame, record.ply)).is_file():
            rename(waiting, self.ply_path(record.frame))

    def _finish_rewrites(self) -> None:
        for waiting in list(self._own.glob("rewritten/[0-9]*_*.ply")):
            if record := read_record(FrameRecord, self._record_path(int(waiting.name.partition("_")[0]))):
                self.commit_rewrite(record)
            waiting.unlink(missing_ok=True)

    def _record_path(self, frame: int) -> Path:
        return self._records / f"{frame:06d}.json"

    @contextmanager
    def publish(self, target: Path) -> Iterator[Path]:
        self.require_ticket()
        with atomic_write(target, self.scratch) as temp:
            yield temp
            self.require_ticket()

    def require_own(self) -> None:
        if not self._plan_path.exists():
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

    def plan(self) -> Plan | None:
        return read_record(Plan, self._plan_path)

    def write_plan(self, plan: Plan) -> None:
        self.write_text(self._plan_path, plan.model_dump_json(indent=2))

    def write_text(self, path: Path, text: str) -> None:
        with self.publish(path) as temp:
            temp.write_text(text, encoding="utf-8")

    def has_results(self) -> bool:
        return any(self._records.glob("*.json"))

    def result_bytes(self) -> int:
        return sum(path.stat().st_size for own in self.OWN_FOLDERS for path in (self.path / own).rglob("*"))

    def records(self) -> dict[int, FrameRecord]:
        """The finished frames, in order: those whose record is readable and whose files are still whole."""
        found = (read_record(FrameRecord, path) for path in self._records.glob("*.json"))
        whole = {record.frame: record for record in found if record and self._is_whole(record)}
        return dict(sorted(whole.items()))

    def _is_whole(self, record: FrameRecord) -> bool:
        if record.ply is None:
            return self.model_path(record.frame).is_dir()
        return record.coded_quality is not None or self.has_ply(record)

    def remove_ply(self, frame: int) -> None:
        self.ply_path(frame).unlink(missing_ok=True)
        self.track_path(frame).unlink(missing_ok=True)

    def has_ply(self, record: FrameRecord) -> bool:
        """Whole, and with its track file if it had one."""
        if record.ply is None or self.rewritten_path(record.frame, record.ply).exists():
            return False
        sizes = (self.ply_path(record.frame), record.ply.bytes), (self.track_path(record.frame), record.track_bytes)
        return all(path.is_file() and path.stat().st_size == size for path, size in sizes if size)

    def remove_record(self, frame: int) -> None:
        """Call just before a frame's files are replaced, so that no record ever describes other files."""
        self._record_path(frame).unlink(missing_ok=True)

    def write_record(self, record: FrameRecord) -> None:
        self.write_text(self._record_path(record.frame), record.model_dump_json(indent=2))

    def clear(self) -> None:
        """Removes the results, and nothing that someone else put here."""
        self.report_path.unlink(missing_ok=True)
        self.page_path.unlink(missing_ok=True)
        earlier = self.plan()
        name = earlier.take if earlier else self._take_name
        named = RunFolder(self.path, name)
        named.vgs_path.unlink(missing_ok=True)
        named.deformation_path.unlink(missing_ok=True)
        if earlier and earlier.audio:
            named.sound_path.unlink(missing_ok=True)
        prefix = f"{name}_"
        for path in self.ply_folder.glob("*.ply"):
            if path.stem.startswith(prefix) and path.stem.removeprefix(prefix).isdigit():
                path.unlink()
        for path in self.mask_checks.glob("*/[0-9]*.png"):
            path.unlink()
        for path in self.colmap_folder.glob("*"):
            if path.name.isdigit():
                shutil.rmtree(path)
        for folder in (self._own / "groups", self.windows_folder, self._tracks, self._records):
            for path in folder.glob("*"):
                path.unlink()
