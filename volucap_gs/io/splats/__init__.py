"""Splat file formats: PLY, compressed PLY, SPZ and USD."""
