"""A slow, plain decoder that follows docs/format*.md and shares no code with the package.

There is one module for each document, with the document's names. It reads valid files only.
Each function adds what it meets to the set `met`, so that a test can tell what a file covers.
"""
