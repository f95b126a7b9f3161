"""Place and group a collection's images by what they are like: the work of `map`."""
