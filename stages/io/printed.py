"""Removal of the rules and row counts in a table that psql, sqlcmd, MySQL or Markdown prints."""

import re

RULE = re.compile(rb"[-=+|:;, \t]*(--|==|\|:?-:?\|)[-=+|:;, \t]*")
TRAILER = rb"\(\d+ [^()\r\n]+\)|\d+ rows? (?:in set|selected).*?|Completion time: .*?|```\w*"
QUOTED_CELL = rb'(?<![^\n,;\t])(?:"[^"]*")+'
# Rules are looked for in this many lines, and a trailer without rules in this many last bytes.
HEAD_LINES = 10
TAIL_BYTES = 200


def without_rules(utf8: bytes) -> bytes:
    """Empty the lines that are rules or trailers, so that the rows keep their numbers."""
    head = utf8[: 2**20].splitlines()[:HEAD_LINES]
    # After an odd number of quotes, a line is part of a cell.
    rules = [
        line.rstrip()
        for index, line in enumerate(head)
        if RULE.fullmatch(line) and not b"".join(head[:index]).count(b'"') % 2
    ]
    alternatives = b"|".join([*map(re.escape, rules), TRAILER])
    unwanted = rb"^(?:%s)[ \t]*(?=\r?$)" % alternatives
    if not (rules or re.search(unwanted, utf8[-TAIL_BYTES:].rpartition(b'"')[2], re.MULTILINE)):
        return utf8
    # A quoted cell may hold such lines too. It is matched as a whole, and kept.
    utf8 = re.sub(rb"(?m)(%s)|%s" % (QUOTED_CELL, unwanted), rb"\1", utf8)
    if rules and rules[-1].startswith((b"|", b"+")):  # The table has a border.
        return re.sub(rb"(?m)^\||\|[ \t]*(?=\r?$)", b"", utf8)
    if rules and re.fullmatch(rb"-+( +-+)+", rules[-1]):  # The rule marks columns of fixed width.
        starts = [dashes.start() for dashes in re.finditer(rb"-+", rules[-1])]
        lines = utf8.decode().split("\n")
        if not any(line[start - 1 : start].strip() for line in lines for start in starts[1:]):
            spans = list(map(slice, starts, [*starts[1:], None]))
            return "\n".join("\t".join(line[s].strip() for s in spans) for line in lines).encode()
    return utf8
