"""Dividing text into words."""

import unicodedata

import pyarrow as pa
from pyarrow import compute

# Chinese and Japanese are written without spaces, so each character counts as a word.
IDEOGRAPHS = r"[\x{3040}-\x{30ff}\x{3400}-\x{9fff}]"
BETWEEN_WORDS = r"[^\pL\pM\pN]+"


def normalised(cells: pa.Array) -> pa.Array:
    """Each letter in one Unicode form. macOS writes é as two characters, and Windows as one."""
    return pa.array([unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()], cells.type)


def spaced_words(cells: pa.Array) -> pa.Array:
    """Each cell in lower case, with nothing but spaces between its words."""
    spaced = compute.replace_substring_regex(compute.utf8_lower(cells), BETWEEN_WORDS, " ")
    return compute.replace_substring_regex(spaced, IDEOGRAPHS, r" \0 ")


def words_per_cell(cells: pa.Array) -> float:
    return float(compute.count_substring_regex(spaced_words(cells), "[^ ]+").to_numpy().mean())
