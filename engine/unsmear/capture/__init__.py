"""Work on a whole capture: read it and its training, find one in the other, equalize, and score.

Nothing here loads Numba until a search or an equalizer needs it.

>>> from unsmear import Config, Equalizer, simulate
>>> from unsmear.capture import feed, line_up, score, series, training
>>> config = Config(constellation="pam4", model="rls")
>>> sent = training.from_pattern("prbs9", config.build_constellation())
>>> link = simulate.link("pam4", symbols=sent.read(100, 3100), taps=[1, 0.3], snr_db=30)
>>> samples = series.Series.of("samples", link.samples)
>>> start = line_up.line_up(samples, sent, config, train=500)
>>> feeding = feed.Feed(Equalizer(config), start.sent, train=500)
>>> scoring = score.Score(start.sent, 500, link.constellation)
>>> for piece in samples.pieces(start.first_sample):
...     scoring.add(feeding.process(piece))
>>> scoring.add(feeding.finish(["symbols", "posteriors", "locked"]))
>>> scoring.figures()["errors"]
0
"""
