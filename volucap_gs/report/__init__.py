"""Self-contained HTML pages: their plots, images and findings."""
