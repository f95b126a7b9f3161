"""TIFF files that come back with their structure, as docs/format-tiff.md specifies."""
