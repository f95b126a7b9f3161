"""The stages that every method shares: colour, blocks, steps and entropy coding."""
