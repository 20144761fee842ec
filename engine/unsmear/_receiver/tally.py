"""What runs of a receiver add up."""

import math

from unsmear._kernels.job import TALLY
from unsmear._kernels.named import Field, record_fields
from unsmear._kernels.sizes import new_record

STORED = ("scored", "errors", "log_loss")  # a stream's statistics; the rest serves replays


class Tally:
    def __init__(self) -> None:
        self._sums = new_record(TALLY)
        self.boxed = self._sums.base

    def __getitem__(self, name: str) -> float:
        return float(self._sums[name])

    def mean_error(self, least_rows: float = 1, told_only: bool = False) -> float:
        """The mean squared error; infinite if too few symbols could be measured."""
        rows, error = (self["told_rows"], self["told_error"]) if told_only else (self["rows"], self["squared_error"])
        return error / rows if rows >= least_rows else math.inf

    def fields(self) -> dict[str, Field]:
        return record_fields("", self.boxed.reshape(())[list(STORED)])
