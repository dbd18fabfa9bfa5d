"""What one column's cells mean: numbers, dates or category labels, however they are typed."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from saestack.errors import ParameterError

Codes = NDArray[np.intp]
Numbers = NDArray[np.float64]

# Among numbers or dates these stand for an empty cell. Among words they are words.
EMPTY_MARKS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none"}
    | {"?", ".", "-", "--", "–", "—"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
ISO_DATES = "ISO8601"
TRUTH_VALUES = {"false": 0.0, "true": 1.0}
_ISO_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d")
_LOCAL_DATE = (
    r"(?:[A-Za-z]+,? )?(?:\d\d?[-/.]\d\d?[-/.]|\d\d?\w{0,2}[-/. ]+[A-Za-z]{3,9}[-/., ]+"
    r"|[A-Za-z]{3,9}\.? +\d\d?\w{0,2},? (?:[\d:]{5,8} )?)\d{4}\b"
)
_SERIAL_DATE = re.compile(r"\d{5}(\.\d+)?")  # a date that has lost its format in a spreadsheet
SERIAL_EPOCH = 25_569
"""The number of 1 January 1970 there."""
_WITH_TIME = r".*\d(?::\d\d|T\d{4})"
_MONTH = r"(?:19|20)\d\d-\d\d$|(?:\d\d?/|\d{0,2}[A-Za-z]{3,9} ?)(?:19|20)\d\d$"
_UNGUESSED_FORMS = ("%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%d%b%Y")
_SHORT_YEAR = r"^(\d\d?[-/]\d\d?[-/]|\d\d?[-/ ][A-Za-z]{3}[-/ ]|\d\d\.\d\d\.)(\d\d)\b"
_DURATION = re.compile(
    r"(?i)(?:(-?\d+) days?,? \+?)?(-?\d+):(\d\d)(?::(\d\d(?:\.\d+)?)|(\.\d+))? ?([ap]m)?"
)
ENOUGH_ROWS = 20
"""Fewer rows may differ, or be in order, by chance."""
_EPOCH, _SECOND = np.datetime64(0, "us"), np.timedelta64(1, "s")
_SHORT_WORDS = frozenset({"no", "ok", "ng", "on", "y", "n"})


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{thousands}'’\s]\d{{3}})+|\d+"
    return re.compile(rf"[-+−]?(?=[{decimal}]?\d)({whole})?([{decimal}]\d*)?([eE][-+]?\d+)?")


_NUMBER_WITH = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def clean_text(text: str) -> str:
    """Trim text, and spell its accents one way: macOS stores them as separate characters."""
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def distinct(column: pd.Series) -> tuple[Codes, list[str]]:
    """Return ``codes`` and ``texts`` such that ``texts[codes]`` is the column as trimmed text."""
    try:
        codes, values = column.array.factorize()
    except TypeError:
        refuse_lists(column)
    texts = [clean_text(str(value)) for value in values.tolist()]
    if (is_gap := codes < 0).any():
        return np.where(is_gap, len(texts), codes), [*texts, ""]
    return codes, texts


def distinct_texts(column: pd.Series) -> tuple[Codes, pd.Series]:
    """As `distinct`, with the texts as a Series."""
    codes, texts = distinct(column)
    return codes, pd.Series(texts, dtype=object)


def distinct_labels(column: pd.Series) -> tuple[Codes, pd.Series]:
    """As `distinct_texts`, with plain spaces, and "TCP" or "Tcp" spelt as most cells spell it."""
    codes, texts = distinct(column)
    texts = [" ".join(text.split()) for text in texts]
    spellings = dict.fromkeys(texts[i] for i in np.argsort(-np.bincount(codes), kind="stable"))
    usual = {text.casefold(): text for text in reversed(spellings)}
    twins = {text for text in spellings if text != usual[text.casefold()]}
    # In codes such as the genotypes "Aa" and "AaBB", the case is the meaning.
    if all(_is_word(text) and _is_word(usual[text.casefold()]) for text in twins):
        texts = [usual[text.casefold()] for text in texts]
    return codes, pd.Series(texts, dtype=object)


def _is_word(text: str) -> bool:
    is_plain = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    return is_plain and (len(text) > 2 or text.lower() in _SHORT_WORDS)


def are_codes(texts: Collection[str]) -> bool:
    """Tell digits that are no quantity: padded to one length, as 007 is, or past a float's 15."""
    digits = list(filter(str.isdigit, texts))
    if not digits or any("." in text[1:] or "," in text for text in texts):
        return False
    ((usual, _),) = Counter(map(len, digits)).most_common(1)
    return usual > 15 or any(text[0] == "0" and len(text) == usual > 1 for text in digits)


def is_empty(texts: Iterable[str]) -> NDArray[np.bool_]:
    """Tell which texts stand for an empty cell in a column of numbers or dates."""
    return np.array([text.lower() in EMPTY_MARKS for text in texts], bool)


def without_markers(frame: pd.DataFrame, missing: Sequence[str | float]) -> pd.DataFrame:
    """Empty the cells that hold a marker such as -200 or "unknown"."""
    if not len(missing):
        return frame
    words = [clean_text(str(marker)) for marker in missing]
    numbers = parse_numbers(word.replace(",", ".") for word in words)

    def emptied(column: pd.Series) -> pd.Series:
        if column.dtype.kind in "iuf":
            return column.mask(column.isin(np.append(numbers, numbers.astype(np.float32))))
        codes, texts = distinct_texts(column)
        is_marker = texts.isin(words) | np.isin(parse_numbers(texts), numbers)
        return column.mask(is_marker.array[codes])

    return frame.apply(emptied)


def parse_numbers(texts: Iterable[str]) -> Numbers:
    """Return each text's number: 1 or 0 for true or false, seconds for 1:02:03, NaN for a word."""
    return np.array([_number(text) for text in texts], dtype=np.float64)


def local_number(text: str, decimal: str) -> float | None:
    """Read a number that has this decimal mark, and perhaps thousands marks. 007 is none."""
    if not _NUMBER_WITH[decimal].fullmatch(text) or re.fullmatch(r"0\d+", text):
        return None
    plain = re.sub(rf"[^\deE+\-{decimal}]", "", text.replace("−", "-"))
    is_exact = len(plain) < 20 and plain.lstrip("+-").isdigit()
    return int(plain) if is_exact else float(plain.replace(",", "."))


def decimal_mark(texts: Iterable[str]) -> tuple[str | None, dict[str, str]]:
    """Return the decimal mark that most numbers prove, if any, and doubtful ones by their mark."""
    votes, doubtful = {".": 0, ",": 0}, {}
    for text in texts:
        if "." in text or "," in text:
            marks = [mark for mark, pattern in _NUMBER_WITH.items() if pattern.fullmatch(text)]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks:
                doubtful["." if "." in text else ","] = text
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__), doubtful


def parse_dates(texts: Collection[str], form: str = ISO_DATES) -> Numbers:
    """Return the seconds since 1970 of each date in ISO or the given form, and NaN for others."""
    iso = [text if _ISO_DATE.match(text) else None for text in texts]
    seconds = _seconds(iso) if any(iso) else np.full(len(iso), np.nan)
    return seconds if form == ISO_DATES else np.fmax(seconds, _seconds(texts, form))


def date_forms(column: pd.Series) -> list[str]:
    """Return the forms that fit the most dates: two where day and month can't be told apart."""
    if column.dtype.kind == "M":
        return [ISO_DATES]
    texts = distinct_texts(column)[1]
    in_full = texts.str.replace(_SHORT_YEAR, r"\g<1>20\2", regex=True)  # pandas guesses no %y
    examples = in_full[in_full.str.match(f"{_LOCAL_DATE}|{_WITH_TIME}")][:5]
    guesses = set().union(*map(_guesses, examples[np.isnan(parse_dates(examples))]))
    if (filled := texts[~is_empty(texts)]).str.match(_MONTH).all():  # or 2011-12 is a season
        guesses |= {form for form in _UNGUESSED_FORMS if np.isfinite(_seconds(filled, form)).all()}
    forms = sorted(guesses)
    times = {form: each[~np.isnan(each)] for form in forms for each in [parse_dates(texts, form)]}
    best = [form for form in forms if len(times[form]) == max(map(len, times.values()))]
    best = list({form.startswith("%m"): form for form in best}.values()) or [ISO_DATES]
    if len(best) > 1 and len(column) >= ENOUGH_ROWS:
        # With the day and the month swapped, a log would leap about.
        steps = {form: np.diff(times[form], prepend=times[form][0]) for form in best}
        evenest = min(best, key=lambda form: abs(steps[form]).max())
        if abs(steps[evenest].sum()) > 0.9 * abs(steps[evenest]).sum() - 1:
            return [evenest]
    return best


def to_numbers(column: pd.Series) -> Numbers:
    """Return a column of numbers as floats, with NaN for empty cells; refuse any other word."""
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    if column.dtype.kind == "m":
        return np.asarray(column.dt.total_seconds(), dtype=np.float64)
    codes, texts = distinct(column)
    return spread(column, codes, texts, parse_numbers(texts), "a number")


def to_seconds(column: pd.Series, form: str = ISO_DATES) -> Numbers:
    """Return dates as seconds since 1970 (UTC), in this form or any that leaves no doubt."""
    if column.dtype.kind == "M":
        return np.asarray((column.to_numpy("datetime64[us]") - _EPOCH) / _SECOND)
    codes, texts = distinct(column)
    seconds = parse_dates(texts, form)
    if (np.isnan(seconds) & ~is_empty(texts)).any():
        own = [parse_dates(texts, each) for each in date_forms(pd.Series(texts))]
        seconds = np.where(own[0] == own[-1], own[0], seconds)
        rest = pd.Series(texts).where(lambda each: np.isnan(seconds) & each.str.match(_LOCAL_DATE))
        by_month, by_day = (_seconds(rest, "mixed", first) for first in (False, True))
        seconds = np.where(by_month == by_day, by_day, seconds)
        days = parse_numbers(text if _SERIAL_DATE.fullmatch(text) else "" for text in texts)
        seconds = np.fmax(seconds, ((days - SERIAL_EPOCH) * 86_400).round(3))
    return spread(column, codes, texts, seconds, "a date such as 2024-01-31")


def as_dates(seconds: pd.Series) -> pd.Series:
    """Undo `to_seconds`, to the millisecond."""
    return (seconds.astype(np.float64) * 1e3).round().astype("datetime64[ms]")


def category_codes(column: pd.Series, categories: Sequence[str]) -> Codes:
    """Return each cell's position in ``categories``, or -1 where it isn't one of them."""
    codes, texts = distinct(column)
    return places_among(texts, categories)[codes]


def places_among(texts: list[str], labels: Sequence[str]) -> Codes:
    """As `category_codes`, for trimmed texts."""
    exact = {label: position for position, label in enumerate(labels)}
    # Another file may have had its "01" parsed as 1.0, or its "None" as an empty cell.
    others = {} if exact.keys() >= {*texts} else exact
    loose = {loose_key(label): position for label, position in reversed(others.items())}
    found = [exact[text] if text in exact else loose.get(loose_key(text), -1) for text in texts]
    return np.array(found, dtype=np.intp)


def loose_key(text: str) -> str | float:
    """What spellings of one label share: "OK" and "ok", "1" and "1.0", or two empty marks."""
    if text.lower() in EMPTY_MARKS:
        return ""
    number = _number(text)
    if abs(number) < 2**53:  # a float would make one of two longer numbers
        return number
    return " ".join(text.casefold().split())


def spread(
    column: pd.Series, codes: Codes, texts: list[str], values: Numbers, expected: str
) -> Numbers:
    """Return ``values[codes]``, refusing a cell that is neither empty nor has a value."""
    if np.isnan(values).any() and (stray := (np.isnan(values) & ~is_empty(texts))[codes]).any():
        refuse_cell(column, int(stray.argmax()), expected)
    return values[codes]


def refuse_cell(column: pd.Series, position: int, expected: str) -> NoReturn:
    """Raise the error that names a bad cell's value, row and column."""
    label = column.index[position]
    number = label + 1 if column.index.dtype.kind in "iu" else position + 1
    raise ParameterError(
        f"Column {str(column.name)!r} has {str(column.iloc[position])!r} in data row {number} "
        f"(index {label}), where {expected} is expected. Correct or empty that cell, or, in "
        "training, name its value as missing or give the column the role of a category.",
        "missing",
    )


def refuse_lists(column: pd.Series) -> NoReturn:
    raise ValueError(
        f"Column {column.name!r} holds lists or arrays. Give each value a column of its own."
    ) from None


def _guesses(date: str) -> set[str]:
    """The forms that pandas sees in a date, and the twins of those that it can't see."""
    date = re.sub(r"(?<=:\d\d),(?=\d)", ".", date)
    with warnings.catch_warnings(action="ignore"):  # it warns when it overrules dayfirst
        found = {guess_datetime_format(date, dayfirst) or "" for dayfirst in (False, True)}
    forms = {form for form in found if "%Y" in form and not re.match(r"%m\.|%Y.?%d", form)}
    for seen, twin in ("%Y", "%y"), ("%B", "%b"), (".%f", ",%f"):
        forms |= {form.replace(seen, twin) for form in forms}
    return forms


def _number(text: str) -> float:
    if ":" in text and (match := _DURATION.fullmatch(text)):
        return _duration(match)
    try:
        # float() would read the code "1_2" as twelve.
        return np.nan if "_" in text else float(text.replace("−", "-"))
    except ValueError:
        return TRUTH_VALUES.get(text.lower(), np.nan)


def _duration(match: re.Match[str]) -> float:
    hours, minutes, seconds, fraction = (abs(float(part or 0)) for part in match.groups()[1:5])
    hours = hours % 12 + 12 * (match[6][0] in "pP") if match[6] else hours
    # With a fraction, 5:18.8 is minutes and seconds.
    time = hours * 60 + minutes + fraction if match[5] else (hours * 60 + minutes) * 60 + seconds
    return float(match[1] or 0) * 86_400 + (-time if match[2][0] == "-" else time)


def _seconds(texts: Iterable[str | None], form: str = ISO_DATES, dayfirst: bool = False) -> Numbers:
    dates = pd.Index(texts, object)
    with warnings.catch_warnings(action="ignore"):  # of time zones by name
        parsed = pd.to_datetime(dates, format=form, dayfirst=dayfirst, utc=True, errors="coerce")
    return np.asarray((parsed.to_numpy("datetime64[us]") - _EPOCH) / _SECOND)
