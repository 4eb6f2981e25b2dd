"""`batch`, `status` and `doctor`."""

import typer

app = typer.Typer()
