"""`prior train`."""
