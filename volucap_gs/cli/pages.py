"""`wardrobe` and `report`."""

import typer

app = typer.Typer()
