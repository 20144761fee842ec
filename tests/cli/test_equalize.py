"""`unsmear equalize`, `simulate` and `demo`, as a user runs them."""

import csv
import json
import re
import shlex
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import sigmf

import unsmear_client
from unsmear import Constellation, prbs, simulate
from unsmear_cli.summary import summary_rows

UNSMEAR = [sys.executable, "-m", "unsmear_cli"]
RLS = "--constellation pam4 --model rls --taps 11 --feedback 3"
RUN = f"equalize rx.f32 {RLS} --training tx.csv --train 1000"


def write_link(count=6000, name="pam4", **settings):
    link = simulate.link(name, count, **{"taps": [0.2, 1, 0.5], "snr_db": 20, "delay": 3000} | settings)
    link.samples.astype(np.complex64 if np.iscomplexobj(link.samples) else np.float32).tofile("rx.f32")
    np.savetxt("tx.csv", link.symbols, "%d")
    return link


@pytest.fixture
def link(command):
    return write_link()


def test_the_reported_scores_are_those_of_the_saved_results(command, link):
    report = command(RUN, "--output out.npz --json").report
    saved = np.load("out.npz")
    wrong = saved["symbols"][1000:] != link.symbols[1000:]
    assert (report["position"], report["scored"]) == (pytest.approx(3000, abs=1), 5000)
    assert report["ser"] == wrong.mean() < 0.01
    assert saved["posteriors"].shape == (6000, 4) and saved["locked"][1000:].all()
    assert np.mean((saved["llrs"] > 0) != link.constellation.bits[link.symbols], axis=1)[1000:].mean() < 0.01
    assert np.std((saved["equalized"] - saved["points"][link.symbols])[1000:]) < 0.2
    assert json.loads(str(saved["settings"]))["model"]["taps"] == 11
    assert json.loads(str(saved["statistics"])) == report


def test_labels_after_train_do_not_reach_the_equalizer(command, link):
    command(RUN, "--output true.npz")
    np.savetxt("tx.csv", np.concatenate([link.symbols[:3000], 3 - link.symbols[3000:]]), "%d")
    report = command(RUN, "--output false.npz --json").report
    assert report["ser"] == pytest.approx(0.6, abs=0.01) and "predicted only" in report["notes"][0]
    assert np.array_equal(np.load("true.npz")["posteriors"], np.load("false.npz")["posteriors"])


def test_unlocked_symbols_count(command, link):
    link.samples[7000:] = 0
    link.samples.astype(np.float32).tofile("rx.f32")
    report = command(RUN, "--json").report
    assert report["scored"] == 5000 and report["scored_unlocked"] > 1500
    assert report["ser"] == pytest.approx(0.4 * 0.75, abs=0.03)


def test_every_output_format_holds_the_same_results(command):
    write_link(name="qpsk", phase=1)
    for name in ("out.npz", "out.mat", "out.csv", "out.llr"):
        assert not command(RUN, "--format cf32 --constellation qpsk --output", name).status
    saved, matlab = np.load("out.npz"), scipy.io.loadmat("out.mat", squeeze_me=True)
    for name in ("symbols", "posteriors", "llrs", "equalized", "locked", "points"):
        assert np.array_equal(matlab[name], saved[name])
    assert np.array_equal(np.fromfile("out.llr", "<f4"), saved["llrs"].ravel())
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    columns = {"index": range(6000), "symbol": saved["symbols"], "llr_1": saved["llrs"][:, 1]}
    for name, values in (columns | {"equalized_q": saved["equalized"].imag}).items():
        np.testing.assert_allclose([float(row[name]) for row in rows], values, rtol=1e-6)


def test_a_capture_that_just_missed_the_start_keeps_its_indices(command):
    link = write_link(delay=-200)
    assert command(RUN, "--output out.npz --json").report["position"] == pytest.approx(-200, abs=1)
    assert np.mean(np.load("out.npz")["symbols"][1000:] != link.symbols[1000:]) < 0.01


def test_a_looping_sequence_is_scored_once_unless_asked(command):
    pattern = np.random.default_rng(0).integers(4, size=3000)
    write_link(12_000, symbols=np.roll(pattern, -500), delay=0)
    np.savetxt("tx.csv", pattern, "%d")
    once, looped = command(RUN, "--json").report, command(RUN, "--loop --json").report
    assert once["scored"] == 2000 and "--loop" in once["notes"][0]
    assert looped["scored"] > 10_900 and looped["ser"] < 0.01 and "repeat the trained" in looped["notes"][0]


def test_a_pattern_with_rates_from_a_scope_file(command):
    link = simulate.link("pam2", symbols=prbs.bits("prbs9", 5000, 77), samples_per_symbol=2.5, taps=[1, 0.7], snr_db=20)
    table = np.column_stack([np.arange(len(link.samples)) / 25e9, link.samples])
    np.savetxt("scope.csv", table, "%.6e", ",", header="Time,Ampl", comments="")
    report = command(
        "equalize scope.csv --constellation pam2 --symbol-rate 10e9 --training PRBS9 --train 1000 --json"
    ).report
    assert (report["samples_per_symbol"], report["errors"]) == (pytest.approx(2.5), 0)
    assert 3900 < report["scored"] <= 4000


@pytest.mark.parametrize(
    ("pattern", "name", "inverted", "gain", "said"),
    [
        ("prbs7", "pam2", False, 1, False),
        ("prbs13", "pam2", True, 1, True),
        ("prbs15", "pam2", False, -1, True),
        ("prbs31", "pam2", False, 1, False),
        ("prbs31", "pam2", True, 1, True),
        ("prbs31q", "pam4", False, 1, False),
        ("prbs31q", "pam4", True, 1, True),
        ("prbs13q", "pam4", False, -1, True),
        ("prbs9", "qam16", True, 1, True),
        ("prbs9", "qpsk", True, 1, None),
    ],
)
def test_a_pattern_that_matched_inverted_is_reported(command, pattern, name, inverted, gain, said):
    constellation = Constellation(name)
    bits = prbs.bits(pattern, 6000 * constellation.bits_per_symbol, 123_456_789, inverted)
    write_link(name=name, symbols=constellation.indices_from_bits(bits), taps=[1, 0.2], snr_db=30, gain=gain, delay=0)
    options = "--format cf32" * constellation.is_complex
    report = command(f"equalize rx.f32 --constellation {name} --training {pattern} --train 999 --json", options).report
    assert (report["inverted"], report["errors"]) == (said, 0)
    assert ("inverted" in report["training"]) == any("inverted" in note for note in report["notes"]) == bool(said)


def test_symbols_after_a_gap_in_a_recording_are_right(command):
    samples = write_link(delay=0, snr_db=28).samples.astype("<f4")
    np.delete(samples, range(3000, 3031)).tofile("rx.sigmf-data")
    captures = [{"core:sample_start": 0}, {"core:sample_start": 3000, "core:global_index": 3031}]
    Path("rx.sigmf-meta").write_text(json.dumps({"global": {"core:datatype": "rf32_le"}, "captures": captures}))
    report = command(RUN.replace("rx.f32", "rx.sigmf-meta"), "--json").report
    assert report["scored"] == 5000 and report["errors"] < 50


def test_training_from_another_column(command):
    link = simulate.link("qam16", 4000, taps=[1, 0.3j], snr_db=28, gain=0.05)
    scipy.io.savemat("both.mat", {"data": np.column_stack([link.samples, link.constellation.points[link.symbols]])})
    assert command("equalize both.mat --constellation qam16").refused("1 (data:1), 2 (data:2)", "--column")
    report = command("equalize both.mat --constellation qam16 --training-column 2 --train 1000 --json").report
    assert (report["scored"], report["errors"]) == (3000, 0)


def test_blind_with_and_without_scoring(command):
    write_link(12_000, "qpsk", delay=0, taps=[1, 0.3j], phase=2, carrier_offset=1e-3)
    run = "equalize rx.f32 --format cf32 --constellation qpsk --json"
    assert command(run, "--output out.npz").report["locked"] > 8000
    assert not np.load("out.npz")["resolved"].any()
    report = command(run, "--training tx.csv --train 0").report
    assert report["trained"] == 0 and report["errors"] <= report["scored_unlocked"] < 4000


def test_bursts_are_scored_on_their_payload_alone(command):
    bursts = np.random.default_rng(0).integers(4, size=(4, 232))
    bursts[:, :32], bursts[:, 50::60] = bursts[0, :32], 2
    values = np.column_stack([np.zeros((4, 700)), Constellation("pam4").points[bursts]]).ravel()
    simulate.link("pam4", values=values, taps=[1, 0.2], snr_db=30).samples.astype(np.float32).tofile("rx.f32")
    np.savetxt("tx.csv", bursts.ravel(), "%d")
    frame = {"preamble": bursts[0, :32].tolist(), "length": 232, "pilots": {"symbols": [2], "period": 60, "offset": 50}}
    Path("frame.json").write_text(json.dumps(frame))
    run = "equalize rx.f32 --constellation pam4 --frame @frame.json --training tx.csv --train 0 -o out.npz --json"
    report = command(run).report
    assert (report["scored"], report["errors"]) == (4 * 196, 0)
    np.testing.assert_allclose(np.load("out.npz")["bursts"][:, 1], 700 + 932 * np.arange(4), atol=1)


def test_a_prior_is_given_as_numbers(command):
    write_link(prior=[0.7, 0.2, 0.1, 0], taps=[1, 0.2], snr_db=8)
    given = command(RUN, "--prior .7,0.2,0.1,0 --output out.npz --json").report
    assert json.loads(np.load("out.npz")["settings"].item())["prior"] == pytest.approx([0.7, 0.2, 0.1, 0])
    assert given["errors"] < 0.9 * command(RUN, "--prior 0.25,0.25,0.25,0.25 --json").report["errors"]
    assert command(RUN, "--prior 0.5,0.5").refused("prior")
    assert command(RUN, "--prior 70,20,10,0").refused("prior")


def test_train_once_and_sweep(command, link):
    command(RUN, "--save-model model.bin")
    write_link(seed=1, delay=50)
    sweep = "equalize rx.f32 --load-model model.bin --adapt never --training tx.csv --train 300 --json"
    assert command(sweep).report["ser"] < 0.01
    write_link(seed=1, delay=50, taps=[0.2, 1, -0.5])
    assert json.loads(command(sweep).out)["ser"] > 0.1
    assert command(sweep, "--constellation pam2").refused("model.bin", "pam4")


def test_a_server_gives_the_same_results_and_keeps_nothing(command, link, start_server):
    url = start_server().url
    again = "equalize rx.f32 --training tx.csv --train 300 --adapt never --load-model"
    for place, server in (("here", ""), ("there", f"--server {url}")):
        assert not command(RUN, f"--output {place}.npz --save-model {place}.bin", server).status
        assert not command(again, f"{place}.bin --output {place}-again.npz", server).status
    for ending in (".npz", "-again.npz"):
        for name in ("symbols", "posteriors", "llrs", "equalized", "locked"):
            assert np.array_equal(np.load(f"here{ending}")[name], np.load(f"there{ending}")[name])
    with unsmear_client.Sessions(url) as sessions:
        assert not sessions.list()


def test_no_lock_is_a_failure_that_says_why_and_spares_the_saved_model(command, link):
    np.savetxt("tx.csv", np.random.default_rng(5).integers(4, size=6000), "%d")
    Path("model.bin").write_text("earlier")
    outcome = command(RUN, "--save-model model.bin")
    assert outcome.status == 3 and "training" in outcome.err and "nowhere" in outcome.out
    assert Path("model.bin").read_text() == "earlier"
    assert command(RUN, "--output - --outputs symbols").err.count("not locked: ") == 1


def test_a_clock_error_that_rounds_to_zero_has_no_sign(command, link):
    report = command(RUN, "--json").report
    report["stats"]["clock_error_ppm"] = -0.2
    assert "clock error 0 ppm" in dict(summary_rows(report))["Link"]


def test_an_option_of_other_models_lists_them(command, link):
    assert command("equalize rx.f32 --constellation pam4 --step 0.1").refused("--model lms, lre, softmax or mse")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--output tx.csv", ["also an input"]),
        ("--output link.llr", ["also an input"]),
        ("--output a.npz --save-model a.npz", ["also --output"]),
        ("--output nowhere/a.npz", ["no folder"]),
        ("--output a.xlsx", [".npz"]),
        ("--output - --output-format npz", ["regular file"]),
        ("--plot a.doc", [".png"]),
        ("--constellation pam5", ["pam5", "qam16"]),
        ("--constellation pam2", ["tx.csv", "2 points"]),
        ("--constellation qpsk", ["is real"]),
        ("--model auto", ["--taps", "lms"]),
        ("--taps 900", ["taps", "256", "900"]),
        ("--symbol-rate 1e9", ["--sample-rate"]),
        ("--symbol-rate 1e9 --sample-rate 5e8", ["0.5 samples a symbol"]),
        ("--training prbs8", ["prbs7"]),
        ("--training absent.csv", ["absent.csv", "No such file"]),
        ("--train -5", ["--train"]),
        ("--frame {", ["JSON"]),
        ("--load-model tx.csv", ["tx.csv"]),
    ],
)
def test_a_refusal_is_one_line_and_touches_nothing(command, link, options, words):
    Path("link.llr").symlink_to("rx.f32")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert command(RUN, options).refused(*words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_fault_midway_leaves_the_earlier_output_whole(command):
    link = write_link(150_000, delay=0)
    np.savetxt("tx.csv", np.append(link.symbols[:-9], 7), "%d")
    Path("out.csv").write_text("earlier")
    assert command(RUN, "--output out.csv --outputs symbols").refused("tx.csv", "7")
    assert Path("out.csv").read_text() == "earlier" and len(list(Path().iterdir())) == 3


def test_memory_does_not_grow_with_the_capture(command):
    samples = simulate.link("pam2", symbols=prbs.bits("prbs15", 32767), taps=[1, 0.3], snr_db=20).samples
    peaks = []
    for passes in (1, 20, 100):
        np.tile(samples.astype(np.float32), passes).tofile("rx.f32")
        tracemalloc.start()
        outcome = command("equalize rx.f32 --constellation pam2 --model lms --training prbs15 --train 999 -o out.npz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert not outcome.status
    assert peaks[2] < 1.2 * peaks[1]


def test_a_live_pipe_answers_before_it_ends_and_ctrl_c_keeps_the_results(command):
    link = write_link(delay=0)
    arguments = [*UNSMEAR, *RUN.replace("rx.f32", "- --format rf32_le").split(), "--output", "-", "--json"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(Path("rx.f32").read_bytes())
        process.stdin.flush()
        early = process.stdout.read(5800 * 8)
        process.send_signal(signal.SIGINT)
        llrs = np.frombuffer(early + process.stdout.read(), "<f4").reshape(-1, 2)
        report = json.loads(process.stderr.read())
    assert process.returncode == 0 and len(llrs) == report["symbols"] == 6000
    assert np.mean((llrs > 0)[1000:] != link.constellation.bits[link.symbols[1000:]]) < 0.01


def test_the_plot_shows_a_file_name_as_it_is(command, link):
    import matplotlib

    name = Path("rx.f32").rename(r"$\frac{a$ <b>.f32")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert not command("equalize", name, RLS, "--training tx.csv --plot picture.svg").status
    assert all(text in Path("picture.svg").read_text() for text in (r"$\frac{a$ &lt;b&gt;.f32", "Learning curve"))


@pytest.mark.parametrize("options", ["", "--preset paper", "--constellation -1,1,1j --carrier-offset -1e-3"])
def test_simulate_prints_a_command_that_works(command, options):
    printed = command("simulate", Path("my link"), "--symbols 6000", options).out
    sigmf.fromfile("my link.sigmf-meta").validate()
    words = shlex.split(printed.splitlines()[-1])
    assert command(*map(Path, words[1:]), "--json").report["ser"] < 0.02


def test_simulate_passes_on_traffic_and_interference(command):
    options = "--prior .6,.25,.1,.05 --impulse-share 0.02 --noise-burst-at 100,300 --tone-frequency 0.1 --tone-db -9"
    assert command("simulate --preset backplane --symbols 500", options).status == 0
    link = simulate.preset(
        "backplane", 500, prior=[0.6, 0.25, 0.1, 0.05], impulse_share=0.02, noise_burst_at=[100, 300],
        tone_frequency=0.1, tone_db=-9,
    )  # fmt: skip
    assert np.array_equal(np.fromfile("capture.sigmf-data", "<f4"), link.samples.astype("<f4"))
    assert command("simulate --preset notch --prior 0.7,0.3 --pattern prbs7").refused("--prior")


def test_simulate_replaces_only_its_own_files(command):
    assert [command("simulate --symbols 100").status for _ in range(2)] == [0, 0]
    Path("capture.sigmf-meta").write_text("{}")
    assert command("simulate --symbols 100").refused("--force")
    assert Path("capture.sigmf-meta").read_text() == "{}"


def test_the_demo_opens_a_closed_eye(command, server):
    before, after = map(float, re.findall(r"SER (\S+)", command("demo --server", server.url).out))
    assert before > 0.2 and after < 0.01


def test_help_loads_nothing_heavy():
    loaded = subprocess.run([UNSMEAR[0], "-X", "importtime", *UNSMEAR[1:], "--help"], capture_output=True, text=True)
    assert "equalize" in loaded.stdout and not re.search(r"numpy|pydantic", loaded.stderr)


def test_reading_a_file_loads_neither_numba_nor_the_command(command):
    np.savetxt("a.csv", [1, 0, 1])
    program = "import sys; from unsmear.capture import line_up, readers; readers.read('a.csv'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "unsmear.capture.locate" in loaded and not {"numba", "unsmear_cli", "scipy", "RigolWFM"} & set(loaded)
