"""gsplat 1.5.3's rasterization rules, which the CPU kernels follow."""

NEAR_PLANE = 0.01
BLUR_PX2 = 0.3  # added to the projected covariance
JACOBIAN_MARGIN = 0.15  # of the image, on each side
MAX_SIGMAS = 3.33
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4
