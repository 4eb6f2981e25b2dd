"""Opens runs and splat files as sequences."""
