"""Pages that play a take in a browser. Their scripts are built from `player/`."""
