"""The `.imgp` pack: a header, a catalogue, a record for each name, and an index.

docs/format-pack.md specifies the bytes.
"""
