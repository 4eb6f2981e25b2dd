"""Tracks splats from frame to frame."""
