"""The bench command: time, size and quality at several settings."""
