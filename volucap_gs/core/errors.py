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
