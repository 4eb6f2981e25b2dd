"""Skeletons and their motion, as JSON, BVH, glTF and USD."""
