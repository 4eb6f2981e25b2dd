"""Picks an object in one frame, and follows it through the take."""
