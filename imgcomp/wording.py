"""Names, counts, sizes and times, as people read them."""


def printable(text: str) -> str:
    """Spell out what a terminal would obey or choke on: a file's name can hold any byte."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def time_text(seconds: float) -> str:
    for unit, scale in (("h", 3600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:.1f} {unit}"
    return f"{seconds:.1f} s"


def saving_text(source_bytes: int, output_bytes: int) -> str:
    saving = 1 - output_bytes / max(source_bytes, 1)
    change = f"{abs(saving):.1%} {'smaller' if saving >= 0 else 'larger'}"
    return f"{size_text(source_bytes)} -> {size_text(output_bytes)}, {change}"
