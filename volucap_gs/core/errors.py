"""The errors that an operator can act on. Their text is shown as it is, without a traceback."""


class UserError(Exception):
    """One sentence that names the file or setting, and the remedy."""


class FrameError(UserError):
    """One frame cannot be made; the rest of the take can."""


class DeviceMemoryError(UserError):
    """The card ran out of memory; another card, or the same one when it is free, may not."""


class DiskFull(UserError):
    """Nothing else will fit on that disk either."""
