"""The exact coder of graphics: screenshots, drawings, masks and bilevel scans.

These repeat exactly, so it guesses whole pixels, and spells one out only when every guess fails.
All that it codes is yes or no, at odds that a small network gives. docs/format-graphics.md
specifies the bytes.
"""
