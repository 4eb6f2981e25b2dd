"""Mask generation (background subtraction, SAM) and multi-view mask checks (voxel voting)."""
