"""Errors, names, parsing, threads and safe file output, for every other package."""
