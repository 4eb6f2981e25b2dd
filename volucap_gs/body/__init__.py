"""A parametric human body: its mesh and shapes, and how it is posed."""
