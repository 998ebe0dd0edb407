"""Tokenisation of text into words."""

import unicodedata

import pyarrow as pa
from pyarrow import compute

# Chinese and Japanese are written without spaces, so each character counts as a word.
IDEOGRAPHS = r"[\x{3040}-\x{30ff}\x{3400}-\x{9fff}]"
BETWEEN_WORDS = r"[^\pL\pM\pN]+"


def to_nfc(cells: pa.Array) -> pa.Array:
    """Normalise text to Unicode NFC, as macOS writes é as two code points and Windows as one."""
    return pa.array([unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()], cells.type)


def tokenise(cells: pa.Array) -> pa.Array:
    """Convert each cell to lowercase words that are separated only by spaces."""
    spaced = compute.replace_substring_regex(compute.utf8_lower(cells), BETWEEN_WORDS, " ")
    return compute.replace_substring_regex(spaced, IDEOGRAPHS, r" \0 ")


def words_per_cell(cells: pa.Array) -> float:
    return float(compute.count_substring_regex(tokenise(cells), "[^ ]+").to_numpy().mean())
