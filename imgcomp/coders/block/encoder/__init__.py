"""What the block encoder chooses. No decoder depends on any of it."""
