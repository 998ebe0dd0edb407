"""Unicode normalisation of text, and its tokenisation into words."""

import unicodedata

import pyarrow as pa
from pyarrow import compute

# Chinese and Japanese are written without spaces, so each character counts as a word.
IDEOGRAPHS = r"[\x{3040}-\x{30ff}\x{3400}-\x{9fff}]"
BETWEEN_WORDS = r"[^\pL\pM\pN]+"


def normalise_text(cells: pa.Array) -> pa.Array:
    """Convert text to Unicode NFC, and no-break spaces to plain ones.

    macOS writes é as two code points and Windows as one, and web pages have no-break spaces.
    """
    if _is_ascii(cells):
        return cells
    is_unicode = compute.invert(compute.string_is_ascii(cells))
    spaced = compute.replace_substring_regex(cells.filter(is_unicode), r"\p{Zs}", " ")
    composed = [unicodedata.normalize("NFC", cell) for cell in spaced.to_pylist()]
    return compute.replace_with_mask(cells, is_unicode, pa.array(composed, cells.type))


def _is_ascii(cells: pa.Array) -> bool:
    return compute.all(compute.string_is_ascii(cells)).as_py() is not False


def tokenise(cells: pa.Array) -> pa.Array:
    """Convert each cell to lowercase words that are separated only by spaces."""
    if _is_ascii(cells):  # Compiling Unicode's classes of characters takes a millisecond.
        return compute.replace_substring_regex(compute.ascii_lower(cells), "[^a-z0-9]+", " ")
    spaced = compute.replace_substring_regex(compute.utf8_lower(cells), BETWEEN_WORDS, " ")
    return compute.replace_substring_regex(spaced, IDEOGRAPHS, r" \0 ")


def words_per_cell(cells: pa.Array) -> float:
    return float(compute.count_substring_regex(tokenise(cells), "[^ ]+").to_numpy().mean())
