"""4D Gaussian Splatting: canonical splats and a deformation field."""
