"""Patterns of common column names. They are matched against the result of `normalise_name`."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

SOURCE = r"(source|src|from|sender|start|u)( ?(node)? ?(id)?)|(id|node) ?1"
TARGET = r"(target|dst|dest|destination|to|receiver|end|v)( ?(node)? ?(id)?)|(id|node) ?2"
WEIGHT = r"weights?|w|edge weight"
RATING = r"(.*[ -])?(ratings?|stars?)|score|grade|liked?"
COUNT = r"(.* )?(counts?|plays|listens|views|clicks|visits|quantity|qty)"
TITLE = r"(.*[ -])?(title|name)"
RELATION = r"relation(ship)?( ?type)?( ?id)?|predicate( ?id)?|(edge |link )?(type|kind)"
ID = r"id|node( ?id)?"
ID_LIKE = r"(.* )?(id|key|index|uuid|no|number)"
ROW_COUNTER = r"unnamed: .*|index|idx|level 0|#|no\.?|nr\.?|row ?(id|no|num|number|index|nr)?"
# The patterns below match single words.
# The role of an endpoint, in an edge between two nodes of the same type.
ROLE = (
    "source|src|from|start|origin|target|dst|dest|destination|to|end|head|tail|left|right|in|out"
    "|parent|child|sender|receiver|recipient|friend|neighbou?r|contact|partner|peer|follow.*|leader"
    "|manager|boss|supervisor|mentor|advisor|refer.*|citing|cited|calle[re]|paye[re]|buyer|seller"
    "|lender|borrower|debtor|creditor|trust.*|rate[re]|voter|winner|loser|home|away|predator|prey"
    "|ego|alter|subject|object|other|related|similar|linked|previous|next|first|second|by"
    "|predecessor|successor|upstream|downstream|dependency|coauthor|node|vertex"
)
# The common node types of a bipartite graph.
ENTITY = (
    "user|customer|client|reader|member|person|student|author|account|actor|item|product|movie|film"
    "|book|song|track|album|artist|game|video|article|post|paper|page|course|store|shop|merchant"
    "|business|restaurant|recipe|project|repo|tag|group|event|job|drug|disease"
)
# The node types that receive recommendations.
USER = (
    "user|customer|client|reader|member|person|student|account|visitor|listener|viewer|buyer"
    "|shopper|reviewer|player|session|board|playlist"
)
# Words that mark a column of ids without naming a node type.
ID_WORD = r"id|key|no|nr|number|code|index|idx|name|\w"
# The data type that RecBole, Neo4j and Neptune append to a name, as in `rating:float`.
TYPE_SUFFIX = re.compile(
    r"(?<=\w) ?: ?((token|float)(_seq)?|double|u?int(eger|\d*)|long|short|byte|str(ing)?|char"
    r"|bool(ean)?|(local)?(date|time|datetime)|timestamp|(start_|end_)?id)(\[\]|\(.*\))?\s*$",
    re.IGNORECASE,
)
# A unit or a range after a name, as in `rating (1-5)`, or a mark before it, as in `:START_ID`.
ANNOTATION = re.compile(r"^[:~](?=\w)|(?<=\w) ?(\(.*\)|\[.*\])$")


@lru_cache(maxsize=2**16)
def normalise_name(name: str) -> str:
    """Normalise a column name, so that letter case, separators and a data type do not matter."""
    name = unicodedata.normalize("NFC", name)
    return re.sub(r"[\s_\-]+", " ", TYPE_SUFFIX.sub("", name)).strip().casefold()


def names_matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the column names that match a pattern in full, apart from any annotation."""
    return [n for n in names if re.fullmatch(pattern, ANNOTATION.sub("", normalise_name(n)))]


def split_camel_case(name: str) -> str:
    """Split camel case with spaces: movieId becomes `movie Id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def word_stems(name: str) -> set[str]:
    """Return a name's word stems: movieId, MOVIEID and movies_id all contain `movie`."""
    words = re.findall(r"[^\W\d_]+", split_camel_case(TYPE_SUFFIX.sub("", name)).casefold())
    return {re.sub(r"(?<=...)(id|(?<![su])s)$", "", word) for word in words}


def is_typical_column_name(name: str) -> bool:
    """Return whether a cell contains a word that is typical of an edge table's header."""
    words = [word for word in word_stems(name) if len(word) > 1]
    return bool(names_matching(f"{ROLE}|{ENTITY}|{ID_WORD}|{WEIGHT}", words))
