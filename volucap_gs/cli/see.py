"""`view` and `render`."""

import typer

app = typer.Typer()
