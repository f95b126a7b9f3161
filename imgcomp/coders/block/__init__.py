"""The block methods' coder. docs/format-block.md specifies the bytes.

The modules here are the format: `decoder` and what it needs. `encoder/` holds every choice that the
format leaves open, and `cuda/` the GPU's twins of its two heavy steps.
"""
