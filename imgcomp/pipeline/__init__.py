"""Pages and a model to a container, and back."""
