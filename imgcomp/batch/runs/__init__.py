"""A whole command: plan its tasks, run their jobs, and gather the outputs."""
