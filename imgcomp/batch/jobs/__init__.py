"""What each command does to one file, and how it plans a batch."""
