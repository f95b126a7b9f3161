"""The container and the model file, as docs/format.md specifies them."""
