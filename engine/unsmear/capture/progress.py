"""Progress on standard error, shown only on a terminal and only for work that takes a while."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

BAR_AFTER = 0.5  # seconds


def bar(title: str, total: float | None, unit: str) -> Any:
    """A context manager, whose `update(n)` counts n more units."""
    from tqdm import tqdm

    hidden = not sys.stderr.isatty()
    return tqdm(desc=title, total=total, unit=f" {unit}", unit_scale=True, leave=False, delay=BAR_AFTER, disable=hidden)


def progress_bar(title: str, total: float, unit: str, items: Iterable[Item], each: float) -> Iterator[Item]:
    """The items, counting each as `each` units."""
    with bar(title, total, unit) as shown:
        for item in items:
            yield item
            shown.update(min(each, total - shown.n))
