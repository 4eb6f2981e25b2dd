"""Animatable avatars: canonical splats on a skeleton, how they are posed, and their file."""
