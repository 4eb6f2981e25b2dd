"""Generated demo takes, from a triangle renderer that shares nothing with the splat rasterizer."""
