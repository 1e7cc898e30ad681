"""Bytes as text."""

from charset_normalizer import from_bytes

# Latin-1 stands in for other code pages, whose digits and Latin letters it shares.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> str:
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    # The library ranks them as prose. In tables and code, the right one is the densest in separators.
    return max(map(str, readings), key=lambda text: sum(map(text.count, "\n\r\t ,;")) / (len(text) or 1))
