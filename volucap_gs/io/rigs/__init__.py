"""Calibration file formats."""
