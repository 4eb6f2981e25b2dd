"""Other tools' files, converted to and from our types at this boundary."""
