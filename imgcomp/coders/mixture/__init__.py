"""The mixture codec: blocks predicted from their border, in the basis of a chosen class."""
