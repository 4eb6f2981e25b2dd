"""What every command's exit code means."""

from enum import IntEnum


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    MISTYPED = 2  # given by Typer
    UNFINISHED = 3
    INTERRUPTED = 130  # likewise
