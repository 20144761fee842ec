"""Whether two receivers follow the same stream."""

import numpy as np

from unsmear._frontend.samples import Samples
from unsmear._receiver.receiver import Receiver
from unsmear._receiver.window import Window

COMPARED = 256  # symbols
NEAR = 24  # symbols; further off, it is the same data sent later, as labs often do
ALIKE = 0.5


def are_twins(one: Receiver, other: Receiver, *samples: Samples) -> bool:
    """From what each makes of its latest `samples`, up to a rotation, a conjugate and a small delay."""
    end, outputs = min(one.position, other.position), []
    for receiver, own in zip((one, other), samples, strict=True):
        twin = receiver.copy()
        twin.place(receiver.alignment(back=round((receiver.position - end) / receiver.plan.period) + COMPARED))
        soft = twin.soft_values(Window.of(own, 0, np.empty(0, np.uint16)).extended(COMPARED))
        outputs.append(soft - soft.mean())
    first, second = outputs[0], outputs[1][NEAR:-NEAR]
    overlap = max(np.abs(np.correlate(first, form)).max() for form in (second, second.conj()))
    return bool(overlap > ALIKE * np.linalg.norm(first[NEAR:-NEAR]) * np.linalg.norm(second))
