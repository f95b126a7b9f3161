"""The coders: planes to bytes and back, each inverse beside its forward step."""
