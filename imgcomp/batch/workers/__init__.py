"""What runs the jobs: threads, processes or a cluster."""
