"""Tests in real flowgraphs. test_gnuradio.py runs them, under a Python that has both GNU Radio and unsmear."""

import gc
import os
import re
import runpy
import subprocess
import sys
import time
import weakref
from pathlib import Path

import httpx
import numpy as np
import pmt
import pytest
from gnuradio import blocks, digital, gr

import unsmear_client
from unsmear import InputError, simulate
from unsmear_gnuradio import Equalizer

ROOT = Path(__file__).parents[2]
ECHOES = (0.2j, 1, 0.45 + 0.3j, -0.2)
SINKS = {"symbols": blocks.vector_sink_b, "llrs": blocks.vector_sink_f, "equalized": blocks.vector_sink_c}
TRAINING = 128


def tagged_source(samples, tags=()):
    key = pmt.intern("train")
    tags = [gr.python_to_tag({"offset": int(at), "key": key, "value": pmt.PMT_T, "srcid": pmt.PMT_F}) for at in tags]
    return (blocks.vector_source_c if np.iscomplexobj(samples) else blocks.vector_source_f)(samples, False, 1, tags)


def run(block, samples, tags=(), outputs=("symbols",), most_items=100_000):
    graph, sinks = gr.top_block(), [SINKS[output]() for output in outputs]
    graph.connect(tagged_source(samples, tags), block)
    for port, sink in enumerate(sinks):
        graph.connect((block, port), sink)
    graph.run(most_items)
    assert block.error is None
    return sinks


def tags_of(sink, key):
    return [(tag.offset, pmt.to_python(tag.value)) for tag in sink.tags() if str(tag.key) == key]


def frames(count, length, points=16):
    """Rows of symbols that all start with the same training."""
    rows = np.random.default_rng(1).integers(points, size=(count, length))
    rows[:, :TRAINING] = rows[0, :TRAINING]
    return rows


def payload_errors(sink, key, rows, skip=0):
    """The error rate of each row's payload, read from where the block's tags say that it is."""
    symbols, starts = np.array(sink.data()), [offset for offset, _ in tags_of(sink, key)]
    assert len(starts) == len(rows)
    stop = rows.shape[1] - skip
    return [
        np.mean(symbols[at + TRAINING : at + stop] != row[TRAINING:stop]) for at, row in zip(starts, rows, strict=True)
    ]


def trained(rows, rate=2, **settings):
    return Equalizer("qam16", rate, training_sequence=rows[0, :TRAINING], training_start_tag="train", **settings)


def test_every_symbol_of_a_file_comes_out_in_place():
    link = simulate.link("pam4", 5000, taps=(1, 0.5), snr_db=28)
    values = link.constellation.points[link.symbols[:200]]
    block = Equalizer("pam4", input_type=float, training_sequence=values, training_start_tag="train")
    (sink,) = run(block, link.samples, [0])
    assert len(sink.data()) == 5000
    assert np.array_equal(sink.data()[200:-1], link.symbols[200:-1])
    (start, before), (locked_at, after) = tags_of(sink, "locked")
    assert (start, before, after) == (0, False, True) and locked_at <= 200


@pytest.mark.parametrize(("ppm", "tag_error"), [(200, 0), (-200, 0), (100, -7), (100, 9)])
def test_tags_stay_aligned_while_the_clock_drifts(ppm, tag_error):
    rows = frames(20, 2000)
    link = simulate.link(
        "qam16", symbols=rows.ravel(), taps=ECHOES, snr_db=26, samples_per_symbol=2, clock_ppm=ppm, delay=50.3
    )
    tags = np.round((np.arange(20) * 2000 + 50.3) * 2 * (1 + ppm * 1e-6)) + tag_error
    (sink,) = run(trained(rows), link.samples, tags)
    assert max(payload_errors(sink, "train", rows, skip=4)) < 0.005
    assert [locked for at, locked in tags_of(sink, "locked") if at < rows.size] == [False, True]


def test_frames_shorter_than_the_latency_run_on_unbroken():
    rows = np.random.default_rng(1).integers(4, size=(50, 64))
    rows[:, :32] = rows[0, :32]
    link = simulate.link("qpsk", symbols=rows.ravel(), taps=(1, 0.4j), snr_db=20, samples_per_symbol=2, delay=77)
    block = Equalizer("qpsk", 2, training_sequence=rows[0, :32], training_start_tag="train")
    (sink,) = run(block, link.samples, 2 * (77 + 64 * np.arange(50)))
    assert np.array_equal(sink.data()[77 + 64 : 77 + rows.size - 1], rows.ravel()[64:-1])


def test_real_audio_on_a_carrier():
    rows = frames(3, 1500)
    audio = {"samples_per_symbol": 20, "carrier": 0.0375, "passband": True, "carrier_offset": 0.02}
    link = simulate.link("qam16", symbols=rows.ravel(), snr_db=20, **audio)
    (sink,) = run(trained(rows, 20, input_type=float, carrier=0.0375), link.samples, 20 * 1500 * np.arange(3))
    assert max(payload_errors(sink, "train", rows, skip=8)) < 0.005


def bursts(rows, gaps):
    """Samples with noise between the rows, each at its own phase and timing, and where the rows start."""
    pieces = [
        simulate.link(
            "qam16", values=np.r_[simulate.link("qam16", symbols=row).samples, np.zeros(30)], taps=ECHOES, snr_db=26,
            samples_per_symbol=2, delay=gap, phase=gap, seed=seed,
        ).samples
        for seed, (row, gap) in enumerate(zip(rows, gaps, strict=True))
    ]  # fmt: skip
    return np.concatenate(pieces), np.cumsum([0, *map(len, pieces[:-1])]) + np.round(2 * np.array(gaps))


def test_tagged_bursts_with_gaps_of_any_length():
    rows = frames(6, 1500)
    samples, starts = bursts(rows, [300.2, 2500.7, 20.4, 90.9, 700.5, 3.3])
    (sink,) = run(trained(rows), samples, sorted([*starts, starts[1] + 1]))  # one is tagged twice
    assert max(payload_errors(sink, "train", rows)) < 0.005


def short_bursts(training, length, gap, count=12):
    """QPSK bursts with no more than `gap` symbols between them, each with its own gain, phase and timing."""
    rng = np.random.default_rng(training)
    rows = rng.integers(4, size=(count, length))
    rows[:, :training] = rows[0, :training]
    starts = 50 + np.cumsum(rng.uniform(gap / 2, gap, count)) + length * np.arange(count)
    samples = rng.normal(0, 0.08, (2 * (int(starts[-1]) + length + 20), 2)) @ [1, 1j]
    for row, start in zip(rows, starts, strict=True):
        values, first = np.r_[simulate.link("qpsk", symbols=row).samples, np.zeros(10)], int(start) - 10
        burst = simulate.link("qpsk", values=values, taps=(1, 0.4j), samples_per_symbol=2, delay=start - first).samples
        samples[2 * first : 2 * first + len(burst)] += burst * rng.uniform(0.7, 1.4) * np.exp(2j * np.pi * rng.random())
    return rows, samples, np.round(2 * starts)


@pytest.mark.parametrize(("training", "length", "gap"), [(16, 60, 8), (32, 132, 4), (32, 132, 40), (64, 400, 60)])
def test_short_bursts_close_together(training, length, gap):
    rows, samples, starts = short_bursts(training, length, gap)
    (sink,) = run(
        Equalizer("qpsk", 2, training_sequence=rows[0, :training], training_start_tag="train"), samples, starts
    )
    marks = tags_of(sink, "train")
    assert [sample for _, sample in marks] == list(starts)
    for (at, _), row in zip(marks, rows, strict=True):
        assert np.sum(sink.data()[at + training : at + length] != row[training:]) <= 1
    # Samples that were equalized twice show in neither the output's length nor its tags.
    assert abs(len(sink.data()) - len(samples) / 2) <= len(rows)
    found = tags_of(sink, "burst")
    assert len(found) > len(rows) / 2
    for at, burst in found:
        assert burst["index"] == at and abs(burst["position"] - dict(marks)[at]) < 2


def test_short_bursts_are_the_same_on_a_server_and_for_any_buffer_size(server):
    rows, samples, starts = short_bursts(32, 132, 20)
    settings = {"training_sequence": rows[0, :32], "training_start_tag": "train", "outputs": ["llrs"]}
    remote = Equalizer("qpsk", 2, url=server.url, **settings)
    (there,) = run(remote, samples, starts, ["llrs"])
    remote.close()
    (here,) = run(Equalizer("qpsk", 2, **settings), samples, starts, ["llrs"], most_items=37)
    assert here.data() == there.data()
    for key in ("train", "burst", "locked"):
        assert tags_of(here, key) == tags_of(there, key)


def test_a_preamble_is_found_without_tags():
    rows = frames(4, 1500)
    samples, starts = bursts(rows, [300.2, 2500.7, 20.4, 700.5])
    (sink,) = run(Equalizer("qam16", 2, training_sequence=rows[0, :TRAINING], burst_length=1500), samples)
    assert len(sink.data()) == rows.size
    assert max(payload_errors(sink, "burst", rows)) < 0.005
    assert [burst["position"] for _, burst in tags_of(sink, "burst")] == pytest.approx(starts, abs=2)


def test_tags_from_the_stock_correlator():
    rows = frames(5, 1500, points=4)
    link = simulate.link("qpsk", symbols=rows.ravel(), taps=(1, 0.3j), snr_db=20, samples_per_symbol=2, delay=400)
    shaped = simulate.link("qpsk", symbols=rows[0, :TRAINING], samples_per_symbol=2).samples
    block = Equalizer("qpsk", 2, training_sequence=rows[0, :TRAINING], training_start_tag="corr_est")
    graph, sink = gr.top_block(), blocks.vector_sink_b()
    correlator = digital.corr_est_cc(shaped, 2, 1, 0.5, digital.THRESHOLD_ABSOLUTE)
    graph.connect(tagged_source(np.r_[link.samples, np.zeros(4000)]), correlator, block, sink)
    graph.run()
    assert max(payload_errors(sink, "corr_est", rows)) < 0.005


@pytest.mark.parametrize(
    "points",
    [
        digital.constellation_16qam(),
        digital.constellation_8psk().base(),
        digital.constellation_bpsk(),
        digital.constellation_calcdist([-1 - 1j, -1 + 1j, 1 + 1j, 1 - 1j], [0, 1, 3, 2], 4, 1).base(),
    ],
)
def test_symbols_and_llrs_agree_with_the_stock_decoders(points):
    link = simulate.link(points.points(), 3000, taps=(1, 0.3j), snr_db=30)
    clean, outputs = np.array(points.points())[link.symbols], ["llrs", "symbols", "equalized"]
    block = Equalizer(points, outputs=outputs, training_sequence=clean[:300], training_start_tag="train")
    llrs, symbols, equalized = run(block, link.samples, [0], outputs, most_items=100)
    payload, bits = slice(300, -1), points.bits_per_symbol()
    assert symbols.data()[payload] == [points.decision_maker_v([value]) for value in clean[payload]]
    stock_soft = [points.calc_soft_dec(value, 0.1) for value in clean[payload]]
    assert np.array_equal(np.sign(llrs.data()).reshape(-1, bits)[payload], np.sign(stock_soft))
    assert np.std((equalized.data() - clean)[payload]) < 0.1
    assert tags_of(llrs, "locked") == [(at * bits, locked) for at, locked in tags_of(symbols, "locked")]


@pytest.mark.parametrize(
    "points",
    [
        digital.psk_constellation(8),
        digital.psk_constellation(16),
        digital.psk_constellation(8, differential=False),
        digital.qam_constellation(16, differential=False),
        digital.constellation_qpsk(),
        digital.constellation_calcdist([-1 - 1j, -1 + 1j, 1 + 1j, 1 - 1j], [1, 2, 3, 0], 4, 1).base(),
    ],
)
def test_llrs_give_the_bits_that_the_stock_modulator_sent(points):
    data, width = np.random.default_rng(0).integers(256, size=1500, dtype=np.uint8), points.bits_per_symbol()
    sent = np.unpackbits(data).reshape(-1, width)
    graph, on_air = gr.top_block(), blocks.vector_sink_c()
    graph.connect(blocks.vector_source_b(data), digital.generic_mod(points, False, 4), on_air)
    graph.run()
    chunks = sent[:300] @ 2 ** np.arange(width)[::-1]
    preamble = np.array(points.pre_diff_code())[chunks] if points.apply_pre_diff_code() else chunks
    block = Equalizer(points, 4, outputs=["llrs"], training_sequence=preamble)
    (llrs,) = run(block, np.array(on_air.data()), outputs=["llrs"])
    assert np.array_equal(np.reshape(llrs.data(), (-1, width))[300:2500] > 0, sent[300:2500])


def test_a_flowgraph_keeps_the_block_alive_and_no_longer(server):
    def build():
        """Inside a block of the user's that nothing refers to either."""
        outer = gr.hier_block2("outer", gr.io_signature(1, 1, gr.sizeof_gr_complex), gr.io_signature(1, 1, 1))
        block = Equalizer("qpsk", training_sequence=link.symbols[:100], burst_length=3000, url=server.url)
        outer.connect(outer, block, outer)
        graph.connect(blocks.vector_source_c(link.samples), outer, sink)
        return weakref.ref(block._sink)

    def collect():
        gc.collect()
        Equalizer("qpsk")  # making a block lets go of those that have gone
        gc.collect()

    link, graph, sink = simulate.link("qpsk", 3000, snr_db=20), gr.top_block(), blocks.vector_sink_b()
    half = build()
    collect()
    graph.run()
    assert np.array_equal(sink.data()[100:], link.symbols[100:])
    graph = None
    collect()
    assert half() is None
    with unsmear_client.Sessions(server.url) as sessions:
        assert sessions.list() == []


def test_a_block_can_be_swapped_in_a_running_flowgraph():
    source = blocks.vector_source_c(simulate.link("qpsk", 4000, snr_db=20).samples, True)
    graph, sink = gr.top_block(), blocks.probe_signal_b()
    graph.connect(source, Equalizer("qpsk"), sink)
    graph.start()
    for _ in range(3):
        graph.lock()
        graph.disconnect_all()
        gc.collect()
        graph.connect(source, Equalizer("qpsk"), sink)
        graph.unlock()
        goal, deadline = sink.nitems_read(0) + 20_000, time.monotonic() + 60
        while sink.nitems_read(0) < goal:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    graph.stop()
    graph.wait()


def test_a_server_and_any_buffer_size_give_the_same_output(server):
    rows = frames(3, 1500)
    samples, starts = bursts(rows, [300.2, 900.7, 20.4])
    remote = trained(rows, outputs=["llrs"], url=server.url)
    (there,) = run(remote, samples, starts, ["llrs"])
    (here,) = run(trained(rows, outputs=["llrs"]), samples, starts, ["llrs"], most_items=77)
    assert len(here.data()) > rows.size * 4 and here.data() == there.data()
    with unsmear_client.Sessions(server.url) as sessions:
        assert len(sessions.list()) == 1
        remote.close()
        assert sessions.list() == []


def test_a_named_session_is_kept_and_a_deleted_one_ends_the_flowgraph(server):
    rows = frames(1, 1500)
    samples, starts = bursts(rows, [10])
    for _ in range(2):
        block = trained(rows, url=server.url, session_name="bench")
        assert max(payload_errors(*run(block, samples, starts), "train", rows)) < 0.005
        block.close()
    block = trained(rows, url=server.url, session_name="bench")
    with unsmear_client.Sessions(server.url) as sessions:
        (session,) = sessions.list()
        assert session.stats.bursts == 2
        sessions.delete(session.id)
    graph = gr.top_block()
    graph.connect(blocks.vector_source_c(samples, True), block, blocks.null_sink(1))
    graph.run()
    assert block.error.code == "not_found"
    block.close()


def test_an_endless_flowgraph_ends_with_its_output_and_survives_reconfiguring():
    link = simulate.link("qpsk", 4000, snr_db=20)
    graph, block, sink = gr.top_block(), Equalizer("qpsk"), blocks.vector_sink_b()
    throttle = blocks.throttle(gr.sizeof_gr_complex, 200e3)
    graph.connect(blocks.vector_source_c(link.samples, True), throttle, block, blocks.head(1, 100_000), sink)
    graph.start()
    graph.lock()
    graph.unlock()
    graph.wait()
    assert len(sink.data()) == 100_000


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"outputs": "llrs"}, "outputs must be a list"),
        ({"input_type": float}, "needs input_type=complex"),
        ({"training_start_tag": "train"}, "needs a training_sequence"),
        ({"training_start_tag": "train", "training_sequence": [3 + 3j] * 16}, "not a point"),
        ({"training_start_tag": "train", "training_sequence": [4] * 16}, "out of range"),
        ({"burst_length": 100}, "for a preamble"),
        ({"session_name": "bench"}, "needs the url"),
    ],
)
def test_bad_settings_are_refused_when_the_block_is_made(settings, cause):
    with pytest.raises(InputError, match=cause):
        Equalizer("qpsk", **settings)


def test_fewer_errors_than_the_stock_equalizers_on_a_spectral_null():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/gnuradio_errors.py"))
    link = simulate.link(count=benchmark["SYMBOLS"], **benchmark["LINKS"]["BPSK, spectral null, 12 dB"])
    stock = min(benchmark["stock"](link, 9, 7, feedback, "lms", 0.002) for feedback in (0, 2))
    assert benchmark["ours"](link) < stock < 0.2


def test_the_example_compiles_in_companion_and_equalizes(tmp_path, monkeypatch):
    definitions = Path(sys.prefix, "share/gnuradio/grc/blocks")
    environment = {**os.environ, "GRC_BLOCKS_PATH": str(definitions), "HOME": str(tmp_path)}
    subprocess.run(["grcc", "-o", tmp_path, ROOT / "clients/gnuradio/example.grc"], env=environment, check=True)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    example = runpy.run_path(str(tmp_path / "unsmear_example.py"))
    application = example["Qt"].QApplication([])
    graph, sink = example["unsmear_example"](), blocks.vector_sink_b()
    graph.connect((graph.equalizer, 0), sink)
    graph.start()
    while sink.nitems_read(0) < 12_000 and graph.equalizer.error is None:
        application.processEvents()
        time.sleep(0.01)
    graph.stop()
    graph.wait()
    assert np.mean(np.array(sink.data()[4000:12_000]) != graph.frame * 2) < 0.005


def test_a_prior_reaches_the_equalizer():
    prior = np.array([0.7, 0.2, 0.07, 0.03])
    link = simulate.link("pam4", 6000, prior=prior, snr_db=8)
    training = {"training_sequence": link.symbols[:1000], "training_start_tag": "train"}
    sinks = [
        run(Equalizer("pam4", input_type=float, prior=given, **training), link.samples, [0])[0]
        for given in (prior, [0.25] * 4)
    ]
    given, uniform = (np.sum(sink.data()[1000:6000] != link.symbols[1000:]) for sink in sinks)
    assert given < 0.9 * uniform


def test_the_manual_s_example(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/gnuradio.md").read_text(), re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out == "0 errors\n"


def test_the_installed_package_serves_the_page(server):
    assert httpx.get(server.url).text.startswith("<!doctype html>")
    source = ROOT / "clients/browser/unsmear_browser"
    for file in [source / "unsmear.js", *(source / "page").iterdir()]:
        assert httpx.get(f"{server.url}/static/{file.relative_to(source)}").content == file.read_bytes()


def test_a_port_for_each_channel_and_stream():
    link = simulate.several("qpsk", 5000, taps=[[1, 0.5j], [0.5j, 1]], samples_per_symbol=2, snr_db=18)
    sizes = {"channels": 2, "streams": 2, "outputs": ["symbols", "llrs"]}
    block = Equalizer("qpsk", 2, training_sequence=link.symbols[:600], training_start_tag="train", **sizes)
    graph, sinks = gr.top_block(), [SINKS[output]() for output in ("symbols", "symbols", "llrs", "llrs")]
    for port in range(2):
        graph.connect(tagged_source(link.samples[:, port], [0]), (block, port))
    for port, sink in enumerate(sinks):
        graph.connect((block, port), sink)
    graph.run()
    assert block.error is None
    for stream, sent in enumerate(link.symbols.T):
        assert np.array_equal(sinks[stream].data()[600:4990], sent[600:4990])
        assert np.array_equal(
            np.reshape(sinks[2 + stream].data(), (-1, 2))[600:4990] > 0, link.constellation.bits[sent[600:4990]]
        )
        assert tags_of(sinks[stream], "locked")[1][1]
