"""The wardrobe test: how well an outfit reconstructs."""
