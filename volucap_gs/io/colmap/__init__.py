"""COLMAP models and training folders."""
