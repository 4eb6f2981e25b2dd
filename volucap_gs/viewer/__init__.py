"""Sequences and training, shown in a browser."""
