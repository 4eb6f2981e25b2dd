"""A light, closed mesh round a frame's splats, for shadows, collision and occlusion."""
