"""People to train a prior on, for a studio that has no archive."""
