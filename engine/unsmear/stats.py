"""What `Equalizer.stats()` reports."""

from pydantic import BaseModel, Field


class Stats(BaseModel):
    """A stream's counts and its link's quality. A figure is None until there is something to base it on.

    >>> import unsmear
    >>> equalizer = unsmear.Equalizer(constellation="pam4")
    >>> equalizer.stats().locked, equalizer.stats().snr_db
    (False, None)
    >>> link = unsmear.simulate.link("pam4", 5000, snr_db=20)
    >>> _ = equalizer.process(link.samples, link.symbols[:2000])
    >>> stats = equalizer.stats()
    >>> stats.locked, stats.trained, 19 < stats.snr_db < 21
    (True, 2000, True)
    """

    symbols: int = Field(description="Results given so far.")
    trained: int = Field(description="How many of them had a label.")
    scored: int = Field(description="Labelled symbols predicted while locked: the base of the two training figures.")
    training_ser: float | None = Field(
        description="Error rate on scored symbols, each predicted before it was learned."
    )
    training_log_loss: float | None = Field(description="Mean −log2 P(label) on scored symbols, in bits.")
    predicted_ser: float | None = Field(description="The recent error rate that the posteriors predict.")
    information_rate: float | None = Field(
        description="The prior's entropy less the posteriors', lately, in bits a symbol."
    )
    snr_db: float | None = Field(description="Recent signal over noise and residual interference, after the filter.")
    locked: bool = Field(description="Whether the model is following the signal now.")
    resolved: bool = Field(description="Whether training has settled rotation and sign.")
    status: str = Field(description="The state of lock in a sentence and, without lock, the reason.")
    model: str = Field(description="The model in use, in words; for `auto`, what it chose.")
    delay: float | None = Field(description="Symbols by which the samples lag the stream's nominal position.")
    carrier_offset: float | None = Field(description="Cycles a symbol, for complex samples.")
    clock_error_ppm: float | None = Field(description="Real samples a symbol over the declared, less 1, in ppm.")
    bursts: int = Field(description="Bursts found so far.")
    streams: list["Stats"] = Field(default=[], description="With several streams, the same for each.")
