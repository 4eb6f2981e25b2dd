"""What is learned from earlier performers: a prior for their splats, and an enhancer for renders."""
