"""Motion from one skeleton or body, applied to another."""
