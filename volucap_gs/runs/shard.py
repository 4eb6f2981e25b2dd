"""A job's part in a run whose lock a batch holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shard:
    """The defaults are those of a job that works alone."""

    ticket: str | None = None  # from the holder of the run's lock
    frames: Sequence[int] | None = None  # a job with only some of the frames leaves the `.vgs` and report to another
    opens: bool = False  # it tries `frames` in their order, and ends with the first that shows a subject
    given_up: Mapping[int, str] = field(default_factory=dict)  # frames that failed in earlier jobs, and why
    remarks: Mapping[int, str] = field(default_factory=dict)  # for the records of frames that are tried again
    cores: int | None = None
    reaching: Callable[[int], None] = lambda frame: None  # told before each frame; it raises to end the job there
    wait_for_storage: Callable[[], bool] = lambda: False  # true if the take or the run was out of reach

    @property
    def is_whole(self) -> bool:
        return self.frames is None
