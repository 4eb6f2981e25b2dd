"""Summarises and exports a calibration, and checks it against the silhouettes."""
