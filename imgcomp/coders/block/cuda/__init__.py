"""The encoder's transforms and codebook search on the GPU, bit for bit as on the CPU."""
