"""A one-step network that cleans the renders of an avatar that had few pictures."""
