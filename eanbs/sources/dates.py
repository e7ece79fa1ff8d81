"""Read a column of dates, in the usual spellings, without guessing."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from dateutil import parser

_TWO_NUMBERS_FIRST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def parse_dates(values: Sequence[str]) -> tuple[list[datetime | None], str | None]:
    """Return the instants in UTC, and the reason if some could not be read. A time without a zone counts as UTC."""
    day_first = _day_comes_first(values)
    instants: list[datetime | None] = []
    problem = None
    for value in map(str.strip, values):
        instant = None
        try:
            if value:
                instant = _parse(value, day_first)
                instant = instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
        except (ValueError, OverflowError, OSError, parser.UnknownTimezoneWarning) as error:
            instant = None
            cause = error if isinstance(error, _Ambiguous) else "is not a date that can be read"
            problem = problem or f"{value[:40]!r} {cause}. Write dates as 2024-01-31T09:30:00Z."
        instants.append(instant)
    return instants, problem


class _Ambiguous(ValueError):
    pass


def _day_comes_first(values: Sequence[str]) -> bool | None:
    """Tell whether the day stands before the month. A number over 12 anywhere in the column settles it."""
    matches = (match for value in values if (match := _TWO_NUMBERS_FIRST.match(value.strip())))
    evidence = {int(match[1]) > 12 for match in matches if max(int(match[1]), int(match[3])) > 12}
    return evidence.pop() if len(evidence) == 1 else None


def _parse(value: str, day_first: bool | None) -> datetime:
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{12,13}", value):
        return datetime.fromtimestamp(float(value) / (1000 if float(value) > 1e11 else 1), UTC)
    if re.fullmatch(r"\d{5}([.,]\d+)?", value):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(value.replace(",", ".")) * 86400))
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        value = re.sub(r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3 ", value.replace(": ", ":"))
    if not (match := _TWO_NUMBERS_FIRST.match(value)):
        day_first = False
    elif match[2] == ".":
        day_first = True
    elif day_first is None and int(match[1]) != int(match[3]):
        raise _Ambiguous("could have the day or the month first")
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        instant = parser.parse(value, dayfirst=bool(day_first), default=datetime.min)
    if instant.year == datetime.min.year:
        raise _Ambiguous("has no year")
    return instant
