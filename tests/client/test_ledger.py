"""What a client makes of servers that a test cannot run: another CPU type, and a restored backup."""

import numpy as np
import pytest

from unsmear import Config
from unsmear.protocol.messages import Decisions, Ready, Request
from unsmear_client import ServiceError
from unsmear_client.ledger import Ledger


def ledger_with(requests):
    ledger = Ledger(Ready(session="s", config=Config(constellation="pam2"), seq=0, start=0, position=0))
    ledger.add([Request("samples")] * requests, lambda _: 0)
    return ledger


def answer(ledger, seq, start, end, durable=0):
    ledger.next_frame()
    taken = ledger.accept(Decisions(seq, durable, 0, start, end - start, [], {"symbols": np.arange(start, end)}))
    return [] if taken is None else taken.outputs["symbols"].tolist()


@pytest.mark.parametrize("replayed_ends", [(0, 0, 30), (10, 20, 30), (15, 25, 30), (0, 5, 12)])
def test_a_replay_that_locks_at_another_time_loses_and_repeats_nothing(replayed_ends):
    ledger = ledger_with(4)
    symbols = answer(ledger, 1, 0, 10) + answer(ledger, 2, 10, 20)
    ledger.rewind(0)
    for seq, (start, end) in enumerate(zip((0, *replayed_ends), (*replayed_ends, 40), strict=True), 1):
        symbols += answer(ledger, seq, start, end)
    assert symbols == list(range(40))


def test_a_server_that_has_lost_what_it_called_durable_is_not_trusted():
    ledger = ledger_with(2)
    answer(ledger, 1, 0, 10, durable=1)
    with pytest.raises(ServiceError, match="backup"):
        ledger.rewind(0)
