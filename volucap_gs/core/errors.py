"""The errors that an operator can act on. Their message is printed, without a traceback."""


class UserError(Exception):
    """One sentence that names the file or setting, and the remedy."""


class FrameError(UserError):
    """One frame failed; the rest of the take can go on."""


class MissingInput(UserError):
    """A part of the take is not there, as after archiving. A run of it that is finished can do without."""


class DeviceMemoryError(UserError):
    """The GPU ran out of memory. A retry may succeed on another GPU, or on this one once it is free."""


class DiskFull(UserError):
    """The output disk is full, so other work that writes to it will fail too."""


def error_text(error: BaseException) -> str | None:
    """What to tell the operator; None for a fault of the program's own."""
    match error:
        case UserError():
            return str(error)
        case OSError(filename=name, strerror=cause):
            advice = "check the path, its permissions and free space, then run this again"
            return f"{f'{name}: ' if name else ''}{cause or error}; {advice}."
        case MemoryError():
            return "There is not enough memory: lower --res or --max-splats."
    return None


def require_known_version(path: object, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(f"{path} is of format version {version}, and this program reads {newest}: upgrade it.")
