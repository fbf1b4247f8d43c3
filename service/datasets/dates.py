"""Dates become labels in ISO form, so that a day has one name and the names sort in time."""

import polars as pl

from engine.errors import InvalidInput
from service.datasets.options import ReadOptions

# Each pattern, with its format once the parts are joined by single spaces. `{}` is the day and month in either order.
_FORMS = {
    r"^\d{4}[-/.]\d\d?[-/.]\d\d?$": "%Y %m %d",
    r"^\d\d?[-/.]\d\d?[-/.]\d{4}$": "{} %Y",
    r"^\d\d?/\d\d?/\d\d$": "{} %y",
    r"^\d\d?[- ][[:alpha:]]{3,9}[- ]\d{4}$": "%d %B %Y",
    r"^\d\d?[- ][[:alpha:]]{3,9}[- ]\d\d$": "%d %B %y",
    r"^[[:alpha:]]{3,9} \d\d?,? \d{4}$": "%B %d %Y",
}
_ORDERS = {"day_first": "%d %m", "month_first": "%m %d"}


def iso_dates(name: str, spellings: pl.Series, options: ReadOptions) -> pl.Series | None:
    """The spellings as `2024-01-31`, or None unless all that are not null are dates."""
    if not spellings.str.contains("|".join(_FORMS)).all():
        return None
    orders = [options.date_order] if options.date_order else list(_ORDERS)
    readings = [dates for order in orders if (dates := _read(spellings, order)).count() == spellings.count()]
    if len(readings) == 2 and (differs := readings[0] != readings[1]).any():
        raise InvalidInput(
            f"Column {name!r} has the date {spellings.filter(differs)[0]!r}, and none that shows whether the day or "
            "the month comes first. Send date_order=day_first or date_order=month_first."
        )
    return readings[0].cast(pl.String) if readings else None


def _read(spellings: pl.Series, order: str) -> pl.Series:
    parts = spellings.str.replace_all("[-/., ]+", " ")
    attempts = [
        pl.when(spellings.str.contains(pattern)).then(parts.str.to_date(form.format(_ORDERS[order]), strict=False))
        for pattern, form in _FORMS.items()
    ]
    return pl.select(pl.coalesce(attempts)).to_series()
