"""What the CUDA kernels of the learners and of the block coder share."""
