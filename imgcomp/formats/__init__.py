"""The container, the model file and the pack, as docs/format.md specifies them."""
