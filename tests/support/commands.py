"""The command line, called in this process."""

from typer.testing import CliRunner

from volucap_gs.cli.app import app
from volucap_gs.core.errors import UserError

QUICK = "--steps", 8, "--max-splats", 500, "--device", "cpu"


def volucap(*arguments):
    """What was printed, and the error if there was one."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exception is None or isinstance(result.exception, UserError), result.output
    return result.stdout, str(result.exception or "")
