"""Recognising columns of dates. A column of numbers needs a fitting name as well."""

from .dates import DATE
from .numbers import NUMBER, holds_fractions, parse_numbers
from .table import Column
from .times import compact_date_formats, distinct_sample, holds_day_numbers, unix_unit
from .vocabulary import names_matching, split_camel_case

# Patterns of column names: any time, a birth date, a row's creation, and a later change.
TIME_NAME = r"(.* )?(date|time|datetime|timestamp|ts|day|when|at|on|created|issued|sent)( .*)?"
BIRTH_NAME = r"(.* )?(dob|born|birth\w*)( .*)?"
CREATION_NAME = (
    r"date|time|datetime|timestamp|ts|(.* )?(creat|insert|plac|open|start|join|regist|issu|sign ?up"
    r"|sent|order|purchas|event|transaction|posted)\w*( .*)?"
)
UPDATE_NAME = (
    r"(.* )?(last|latest|updat|modif|clos|end|due|cancel|expir|delet|churn|deliver)\w*( .*)?"
)
ANY_TIME_NAME = f"{TIME_NAME}|{CREATION_NAME}|{UPDATE_NAME}"
# Incomes and postcodes look like day numbers too, so the last word must be a time in the singular,
# and follow no preposition: `start` is a time, unlike `start salary`, `orders` and `pay at start`.
DAY_NUMBER_NAME = (
    r"(.* )?(date|datetime|timestamp)( .*)?|(valid|effective) (from|to)|from|to"
    rf"|(?!.* (at|on|per|when|to) |.*\w\ws$)(.* )?(?=\w+$)({ANY_TIME_NAME}|since|until|week|month)"
)


def is_named(pattern: str, name: str) -> bool:
    """Match a name against a pattern of words, whether it is in camel case or not."""
    return bool(names_matching(pattern, [split_camel_case(name)]))


def holds_dates(column: Column) -> bool:
    """Check for dates, Unix times, dates in digits, or a spreadsheet's day numbers."""
    if column.is_temporal or not column.is_scalar:
        return column.is_temporal
    has_time_name = is_named(ANY_TIME_NAME, column.name)
    if holds_spreadsheet_dates(column):
        return True
    if not has_time_name and (column.is_numeric or holds_fractions(column)):
        return False
    values = distinct_sample(column)
    if not len(values.cells):
        return False
    if not values.matches(NUMBER).all() and values.matches(DATE).mean() > 0.5:
        return True
    if not has_time_name:
        return False
    if compact_date_formats(column):
        return True
    are_numbers = bool(values.matches(r"\d+(\.\d+)?").all())
    return are_numbers and unix_unit(parse_numbers(values, "")) is not None


def holds_spreadsheet_dates(column: Column) -> bool:
    """Check for day numbers such as 45123, among other dates or in a column named as a time."""
    has_time_name = is_named(DAY_NUMBER_NAME, column.name)
    if not has_time_name and (column.is_numeric or holds_fractions(column)):
        return False
    values = distinct_sample(column)
    is_number, is_date = values.matches(NUMBER), values.matches(DATE)
    is_plausible = (has_time_name or is_date.any()) and is_number.any()
    return bool(is_plausible and (is_number | is_date).mean() > 0.8 and holds_day_numbers(values))
