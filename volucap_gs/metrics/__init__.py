"""PSNR, SSIM and flicker."""
