"""Bytes as text."""

from math import inf

from charset_normalizer import CharsetMatch, from_bytes

# Latin-1 stands in for other code pages, whose digits and Latin letters it shares.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> str:
    """The library judges text as prose, and so misreads some short tables: its thresholds are off."""
    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=inf, language_threshold=inf, preemptive_behaviour=False
    )
    return str(max(readings, key=_merit))


def _merit(reading: CharsetMatch) -> tuple[float, int]:
    """The right reading of a table or of code is the densest in separators."""
    text = str(reading)
    return sum(map(text.count, "\n\r\t ,;|")) / (len(text) or 1), -_ENCODINGS.index(reading.encoding)
