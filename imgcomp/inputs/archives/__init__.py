"""Tar and zip archives, read as folders without being unpacked."""
