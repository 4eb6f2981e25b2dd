"""`avatar build` and `avatar animate`."""
