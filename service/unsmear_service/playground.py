"""Simulated links for the page's playground, which streams them back like any other client."""

from functools import cache
from typing import Any

import numpy as np
from pydantic import BaseModel

from unsmear import simulate

SYMBOLS = 75_000  # a minute at the page's pace
# Lower than the presets' own, at which most models make no error and so cannot be told apart.
SNR_DB = {"multipath": 14, "backplane": 17, "optical": 14, "satellite": 3, "notch": 10, "paper": 14}


class Channel(BaseModel):
    name: str
    description: str
    snr_db: float
    complex: bool
    delay: float  # symbols
    symbols: int = SYMBOLS
    settings: dict[str, Any]  # of a session that receives it


@cache
def channels() -> list[Channel]:
    """The presets that hold still: here the user does the flipping."""
    return [
        Channel(
            name=name,
            description=description,
            snr_db=SNR_DB.get(name, link["snr_db"]),
            complex=np.iscomplexobj(simulate.preset(name, 1).samples),
            delay=link.get("delay", 0),
            settings={key: link.get(key, 1) for key in ("constellation", "samples_per_symbol")},
        )
        for name, (description, link) in simulate.PRESETS.items()
        if "change_at" not in link
    ]


def link_bytes(channel: str, snr_db: float, flipped: bool) -> bytes:
    """The samples as f32, I then Q if complex, and then the symbols as u16. Flipping changes no symbol and no noise."""
    link = simulate.preset(channel, SYMBOLS, snr_db=snr_db, **({"change_at": -SYMBOLS} if flipped else {}))
    return link.samples.view(float).astype("<f4").tobytes() + link.symbols.astype("<u2").tobytes()
