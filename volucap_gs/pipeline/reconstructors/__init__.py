"""The three modes of a take: independent, tracked and 4dgs."""
