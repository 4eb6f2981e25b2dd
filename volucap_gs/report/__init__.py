"""Self-contained HTML pages: their plots, pictures and findings."""
