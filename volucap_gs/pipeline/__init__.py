"""The commands that process a take: take, train, prepare, mask and inspect."""
