"""A stream's statistics, and those of several together."""

from statistics import fmean

from unsmear._stream import driver
from unsmear._stream.causes import likely_cause
from unsmear._stream.core import Stream
from unsmear.stats import Stats


def stats_of(stream: Stream) -> Stats:
    progress, receiver, idle = stream.progress, stream.receiver, stream.is_idle
    locked = progress.ended_locked if idle else stream.is_locked
    status = "locked" if progress.resolved else "locked, up to a rotation or sign that training would settle"
    scored, measured = stream.tally["scored"], receiver if receiver and receiver.has_statistics else None
    complex_link = receiver if stream.plan.parts > 1 else None
    return Stats(
        symbols=progress.cursor,
        trained=progress.trained,
        scored=int(scored),
        training_ser=stream.tally["errors"] / scored if scored else None,
        training_log_loss=stream.tally["log_loss"] / scored if scored else None,
        predicted_ser=measured.predicted_errors if measured else None,
        information_rate=measured.information_rate if measured else None,
        snr_db=receiver.snr_db if receiver else None,
        locked=locked,
        resolved=locked and progress.resolved,
        status=status if locked else f"not locked: {(idle and progress.ended_cause) or likely_cause(stream)}",
        model=_describe(stream),
        delay=(progress.ended_delay if idle else driver.delay(stream)) if locked else None,
        carrier_offset=stream.carrier_offset(complex_link) if complex_link else None,
        clock_error_ppm=receiver.clock * 1e6 if receiver and stream.plan.rate > 1 else None,
        bursts=progress.bursts,
    )


def _describe(stream: Stream) -> str:
    if fixed := stream.plan.fixed:
        return f"{stream.plan.config.model.kind}: {fixed.describe()}"
    if (receiver := stream.receiver) is None:
        return "auto: not chosen yet"
    return f"auto: {receiver.detector.auto_name}, {receiver.structure.describe()}"


def together(streams: list[Stats]) -> Stats:
    """Counts of labels are summed and rates averaged. The rest is of the stream that fares worst."""
    worst = min(streams, key=lambda each: (each.locked, each.resolved, each.snr_db or 0))

    def mean(name: str, by: str | None = None) -> float | None:
        known = [each for each in streams if getattr(each, name) is not None]
        weights = [getattr(each, by) if by else 1 for each in known]
        return fmean([getattr(each, name) for each in known], weights) if known else None

    return worst.model_copy(
        update={
            "symbols": min(each.symbols for each in streams),
            "bursts": max(each.bursts for each in streams),
            **{name: sum(getattr(each, name) for each in streams) for name in ("trained", "scored")},
            **{name: mean(name, by="scored") for name in ("training_ser", "training_log_loss")},
            **{name: mean(name) for name in ("predicted_ser", "information_rate")},
            "status": worst.status if worst.locked else f"{worst.status} (stream {streams.index(worst)})",
            "streams": streams,
        }
    )
