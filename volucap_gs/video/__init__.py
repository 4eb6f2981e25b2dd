"""The render command: a sequence as a video or stills."""
