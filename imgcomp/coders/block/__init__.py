"""The block methods: bases, networks and codebooks, entropy-coded or at a fixed rate."""
