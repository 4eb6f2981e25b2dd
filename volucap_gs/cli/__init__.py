"""The command line: parses flags, calls the other packages and prints."""
