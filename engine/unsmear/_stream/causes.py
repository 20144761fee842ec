"""Why there is no lock, as far as the samples themselves can say."""

from unsmear._acquire import survey
from unsmear._frontend import dispersion
from unsmear._kernels.loops import MAX_CLOCK_ERROR
from unsmear._stream.core import Stream
from unsmear._stream.progress import REASONS

SEARCHED = ("no match", "eye closed", "poor fit", "preamble")
SYMBOLS, LEAST_SYMBOLS = 2048, 256  # that are looked at
LEAST_DISPERSION = 12  # symbols; a filter undoes less
FAR = 0.45  # cycles a symbol


def likely_cause(stream: Stream) -> str:
    progress = stream.progress
    reason = "decisions fail" if progress.phase == "tracking" else progress.reason
    return _from_settings(stream) or (reason in SEARCHED and _from_samples(stream)) or REASONS[reason]


def _from_settings(stream: Stream) -> str:
    progress, plan = stream.progress, stream.plan
    if plan.constellation.is_complex and not (progress.is_complex or plan.config.carrier or stream.is_idle):
        return 'the samples are real and the points are complex; if they are passband, give its carrier, or "auto"'
    if found := progress.excess_dispersion:
        needed = plan.config.latency - plan.spare_wait + dispersion.wait_for(found)
        return f"the samples show a dispersion of {found:.0f} symbols, which needs a latency of {needed:.0f}"
    if plan.config.carrier == "auto" and progress.found_carrier is None and progress.reason in SEARCHED:
        return "no signal of this symbol rate stands out in the band; check samples_per_symbol, or give the carrier"
    return ""


def _from_samples(stream: Stream) -> str:
    plan, kept = stream.plan, stream.buffers.samples()
    samples = survey.liveliest(kept.between(kept.stop - SYMBOLS * plan.period, kept.stop).columns)
    if plan.rate == 1 or len(samples) < LEAST_SYMBOLS * plan.period:
        return ""
    samples = survey.cleaned(samples)
    band = survey.occupied_band(samples)
    rate = survey.symbol_rate(samples, band)[0]
    if rate and abs(rate * plan.period - 1) > MAX_CLOCK_ERROR * 0.9:
        declared = plan.config.samples_per_symbol
        return f"the samples suggest samples_per_symbol {plan.decimation / rate:.4g}, not {declared:g}"
    if band and abs(band.centre) * plan.period > FAR and (rate or band.width * plan.period < 2 < plan.period):
        tuned = plan.config.carrier if isinstance(plan.config.carrier, float) else stream.progress.found_carrier or 0
        centre = tuned + band.centre / plan.decimation
        return f"the signal lies near {centre:.4g} cycles a sample; give that as its carrier"
    found = plan.parts > 1 and not plan.config.dispersion and survey.find_dispersion(samples, plan.period)
    if found and abs(found) > LEAST_DISPERSION:
        return f'the samples show a dispersion of about {found:.0f} symbols; give dispersion, or "auto"'
    return ""
