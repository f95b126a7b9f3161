"""Pages, or a file's bytes, to the sections of a container, and back."""
