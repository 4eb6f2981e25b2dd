"""Loads a take's frames as training views, masks and initial points."""
