"""Remove noise and fill holes, with a denoising autoencoder or a codebook."""
