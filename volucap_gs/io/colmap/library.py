"""The one place that imports pycolmap, so that everything else runs without it."""

import signal
import threading
from importlib import import_module
from types import ModuleType

from volucap_gs.core.errors import UserError


def load_pycolmap() -> ModuleType:
    # Loaded before zlib, pycolmap makes a later PNG write abort the process.
    import_module("zlib")
    try:
        pycolmap = import_module("pycolmap")
    except (ImportError, RuntimeError) as error:  # the second is how it reports a library that fails to load
        raise UserError(
            "COLMAP models and SIFT points need pycolmap, which cannot be loaded: run `pip install pycolmap`."
        ) from error
    # Its logger treats SIGTERM as a crash: it prints a stack trace, and can hang doing so. Restore Python's handler.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
    pycolmap.logging.logtostderr = True  # rather than log files in the temporary folder
    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    return pycolmap
