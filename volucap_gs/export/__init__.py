"""The export command: a sequence in another tool's format."""
