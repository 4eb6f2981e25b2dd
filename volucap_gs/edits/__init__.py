"""Edits of a finished sequence. Each is itself a sequence, which works out a frame when it is asked for."""
