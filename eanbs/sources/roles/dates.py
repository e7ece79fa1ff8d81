"""Parse a column of dates in the common formats, rejecting ambiguous ones."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil import parser

_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{4}")
_SHORT_YEAR = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{1,2})(?!\d)")
_ORDERS = ("ymd", "dmy", "mdy")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_ZONES |= {"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "MDT": -6, "PDT": -7}
"""UTC offsets in hours. CST, IST, BST, PST and the like are omitted, since each names several zones."""


class _Ambiguous(ValueError):
    pass


def parse_dates(values: Sequence[str]) -> tuple[list[datetime | None], str | None]:
    """Return the times in UTC, and the first parse error if any. A time without a zone is taken as UTC."""
    values = [value.strip()[:100] for value in values]
    day_first = _day_comes_first(values)
    orders = _short_year_orders(values)
    instants: list[datetime | None] = []
    problem = None
    for value in values:
        instant = None
        try:
            if value:
                instant = _parse_number(value) or _parse(_with_whole_year(value, orders), day_first)
                instant = instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
        except (ValueError, ArithmeticError, OSError) as error:
            instant = None
            cause = error if isinstance(error, _Ambiguous) else "is not a date that can be read"
            problem = problem or f"{value[:40]!r} {cause}. Write dates as 2024-01-31T09:30:00Z."
        instants.append(instant)
    return instants, problem


def _day_comes_first(values: Sequence[str]) -> bool | None:
    """Tell whether the day stands before the month. A number over 12 anywhere in the column settles it."""
    matches = (match for value in values if (match := _YEAR_LAST.match(value)))
    evidence = {int(match[1]) > 12 for match in matches if max(int(match[1]), int(match[3])) > 12}
    return evidence.pop() if len(evidence) == 1 else None


def _short_year_orders(values: Sequence[str]) -> list[str]:
    """List the orders of year, month and day in which every date with a two-digit year can be a post's date."""
    matches = {match[0]: match for value in values if (match := _SHORT_YEAR.match(value))}
    return [order for order in _ORDERS if all(_read_short(match, order) for match in matches.values())]


def _read_short(match: re.Match[str], order: str) -> date | None:
    parts = dict(zip(order, (match[1], match[3], match[4]), strict=True))
    with suppress(ValueError):
        day = date(2000 + int(parts["y"]), int(parts["m"]), int(parts["d"]))
        if len(parts["y"]) == 2 and not _is_future(day.year) and not (order == "mdy" and match[2] == "."):
            return day
    return None


def _with_whole_year(value: str, orders: Sequence[str]) -> str:
    if not (match := _SHORT_YEAR.match(value)):
        return value
    readings = {_read_short(match, order) for order in orders}
    if len(readings) != 1:
        raise _Ambiguous("is ambiguous, since its year has two digits")
    return f"{readings.pop()}{value[match.end() :]}"


def _is_future(year: int) -> bool:
    return year > datetime.now(UTC).year + 1


def _parse_number(value: str) -> datetime | None:
    """Read a Unix time, a spreadsheet's day number, or digits such as 202401311230."""
    if re.fullmatch(r"\d{12}|\d{14}", value):
        return datetime.strptime(value.ljust(14, "0"), "%Y%m%d%H%M%S")
    if match := re.fullmatch(r"(\d{10})((?:\d{3}){0,3})(\.\d+)?", value):
        instant = datetime.fromtimestamp(float(f"{match[1]}.{match[2]}" if match[2] else value), UTC)
        if _is_future(instant.year):
            raise _Ambiguous("is ambiguous, since as a Unix time it lies in the future")
        return instant
    if re.fullmatch(r"\d{5}([.,]\d+)?", value):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(value.replace(",", ".")) * 86400))
    if value.isdigit() and len(value) != 8:
        raise _Ambiguous("is ambiguous, since it is a bare number")
    return None


def _parse(value: str, day_first: bool | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(value)
    value = re.sub(r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3 ", value.replace(": ", ":"))
    # dateutil takes "UTC+8" for eight hours behind, as POSIX does. JavaScript adds the zone's name in brackets.
    value = re.sub(r"(?i)\(?(?:UTC|GMT)\s*([+-]\d[\d:]*)\)?(?:\s*\(.*\))?", r" \1", value.replace("−", "-"))
    if not (match := _YEAR_LAST.match(value)):
        day_first = False
    elif match[2] == ".":
        day_first = True
    elif day_first is None and int(match[1]) != int(match[3]):
        raise _Ambiguous("could have the day or the month first")
    instant = parser.parse(value, dayfirst=bool(day_first), default=datetime.min, tzinfos=_zone_seconds)
    if instant.year == datetime.min.year:
        raise _Ambiguous("has no year")
    if str(instant.year) not in value and (_is_future(instant.year) or instant.year < 2000):
        raise _Ambiguous("is ambiguous, since its year has two digits")
    return instant


def _zone_seconds(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _ZONES:
        raise _Ambiguous(f"has the time zone {name}, which is unknown or stands for several")
    return _ZONES[name] * 3600
