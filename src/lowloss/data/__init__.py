"""The real tables that ship with the package. CREDITS.md gives their origin."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lowloss.base.errors import LowlossError

if TYPE_CHECKING:
    from lowloss.table import LossTable


def departures_path() -> Path:
    """The file behind `demo_table()`."""
    return Path(__file__).with_name("departures.csv.gz")


def demo_table(name: str = "departures") -> "LossTable":
    """A year of New York flights, derived from nycflights13 (CC0).

    "departures" has an option for each airline and airport, and a round for each hour. "airports"
    has three airports, with each trip's destination, time and weather as context.

    Notes:
        The hours run from 06:00 to 19:00 of 2013. The loss is the share of the hour's departures
        that were cancelled or left more than an hour late, and NaN where there was none. The
        outcome of a trip is its delay on arrival, from 0 to 120 minutes.
    """
    from lowloss.readers.read import read_table

    if name == "departures":
        return read_table(departures_path())
    if name != "airports":
        raise LowlossError(f"the demo tables are 'departures' and 'airports', not {name!r}.")
    measures = ("temp", "wind", "rain", "visibility")
    weather = [f"{measure}_{airport}" for measure in measures for airport in ("EWR", "JFK", "LGA")]
    table = read_table(
        Path(__file__).with_name("airports.csv.gz"),
        option_column="airport",
        outcome_column="delay_min",
        range=(0, 120),
        context=["destination", "weekday", "part_of_day", *weather],
    )
    # The reader cannot know whether "min" stands for minutes or for a minimum.
    return table._with(origin=replace(table.origin, unit="min"))
