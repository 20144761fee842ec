"""How fast the command starts and reads each format, and how its memory behaves on a large capture.

python benchmarks/files.py [--gigabytes 2] [--recordings FOLDER]
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import soundfile

from unsmear import Constellation, prbs, simulate
from unsmear.capture import readers
from unsmear.capture.score import rotations

# A child inherits its parent's peak memory, so a small process stands between this one and the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "unsmear_cli", *sys.argv[1:]], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime, file=sys.stderr)
"""


def unsmear(*arguments: object) -> tuple[str, str]:
    """What the command printed, and what it cost."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", MEASURE, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    kilobytes, cpu = map(float, done.stderr.split()[-2:])
    return done.stdout, f"{time.perf_counter() - start:.2f} s ({cpu:.2f} s of CPU), peak {kilobytes / 1024:.0f} MB"


def write_sigmf(name: str, datatype: str, **more: str) -> None:
    fields = {f"core:{key}": value for key, value in {"datatype": datatype, "version": "1.0.0", **more}.items()}
    Path(f"{name}.sigmf-meta").write_text(json.dumps({"global": fields, "captures": [], "annotations": []}))


def start_up() -> None:
    unsmear("simulate", "--preset", "backplane", "--symbols", 4000)
    first = ["equalize", "capture.sigmf-meta", "--constellation", "pam4", "--training", "capture.training.csv"]
    unsmear(*first)
    print("--help:", unsmear("--help")[1])
    print("equalize --help:", unsmear("equalize", "--help")[1])
    print("a first result, warm:", unsmear(*first)[1])


def reader_speeds(count: int = 4_000_000, text_count: int = 1_000_000) -> None:
    pairs = np.random.default_rng(0).integers(-3000, 3000, (count, 2), np.int16)
    values = pairs.astype(np.float32).view(np.complex64).ravel()
    for name in ("a.cs16", "a.sigmf-data"):
        pairs.tofile(name)
    write_sigmf("a", "ci16_le")
    pairs.tofile("hashed.sigmf-data")
    write_sigmf("hashed", "ci16_le", sha512=hashlib.sha512(pairs.data).hexdigest())
    values.tofile("a.cf32")
    soundfile.write("a.wav", pairs, 48000)
    np.save("a.npy", values)
    np.savez("a.npz", samples=values)
    scipy.io.savemat("a.mat", {"samples": values})
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file["samples"] = values.view([("real", "f4"), ("imag", "f4")])[None]
        file["samples"].attrs["MATLAB_class"] = np.bytes_("single")
    with Path("v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    table = np.column_stack([np.arange(text_count) * 1e-9, pairs[:text_count, 0] / 1000])
    np.savetxt("scope.csv", table, "%.6e", ",", header="Time,Ampl", comments="")
    Path("commas.csv").write_text(Path("scope.csv").read_text().replace(",", ";").replace(".", ","))
    Path("utf16.csv").write_text(Path("scope.csv").read_text(), "utf-16")
    Path("holes.csv").write_text(Path("scope.csv").read_text().replace(",1.000000e+00\n", ",\n"))
    np.savetxt("complex.csv", values[:text_count], "%.6e%+.6ej")
    table[:, 0] = np.cumsum(np.random.default_rng(0).uniform(0.5e-9, 1.5e-9, text_count))
    np.savetxt("uneven.csv", table, "%.9e", ",", header="Time,Ampl", comments="")
    with h5py.File("a.h5", "w") as file:
        file["samples"] = values
    header = b":WFMPRE:BYT_NR 2;BN_FMT RI;BYT_OR LSB;XINCR 1E-9;YMULT 1E-3;:CURVE #9%09d" % (2 * count)
    Path("a.isf").write_bytes(header + (pairs[:, 0] & 255).tobytes())

    names = "a.cf32 a.cs16 a.sigmf-meta hashed.sigmf-meta a.wav a.npy a.npz a.mat v73.mat a.h5 a.isf"
    for name in f"{names} scope.csv commas.csv utf16.csv holes.csv uneven.csv complex.csv".split():
        seconds = []
        for _ in range(2):
            start = time.process_time()
            length = read_through(name)
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        read_through(name)
        peak = tracemalloc.get_traced_memory()[1] / length
        tracemalloc.stop()
        print(
            f"{name:18}{length / min(seconds) / 1e6:8.1f} million samples a second of CPU, {peak:5.1f} bytes a sample"
        )


def read_through(name: str) -> int:
    return sum(len(piece.copy()) for piece in readers.read(name).pick().pieces())  # a copy reads a mapped file


def large_captures(gigabytes: float) -> None:
    """A looping PRBS15 at 4 samples a symbol, scored throughout, at a tenth of the size and in full."""
    period = prbs.PATTERNS["prbs15"].period
    link = simulate.link(
        "pam2", symbols=prbs.bits("prbs15", 3 * period), samples_per_symbol=4, taps=[1, 0.6], snr_db=15
    )
    one_pass = link.samples[4 * period : 8 * period].astype("<f4")
    write_sigmf("large", "rf32_le")
    for size in (gigabytes / 10, gigabytes):
        for name in ("large.f32", "large.sigmf-meta", "large.wav"):
            passes = range(round(size * 1e9 / one_pass.nbytes))
            if name == "large.wav":
                with soundfile.SoundFile(data := Path(name), "w", 48000, 1, "FLOAT", format="RF64") as sound:
                    for _ in passes:
                        sound.write(one_pass)
            else:
                with (data := Path(name.replace("meta", "data"))).open("wb") as file:
                    file.writelines(one_pass.data for _ in passes)
            options = "--constellation pam2 --samples-per-symbol 4 --model lms --training prbs15 --train 2000 --json"
            printed, cost = unsmear("equalize", name, *options.split(), "--output", "large.npz", "--outputs", "symbols")
            report = json.loads(printed)
            print(f"{name}, {size:g} GB: {cost}; SER {report['ser']:.2g} on {report['scored']:,}", flush=True)
            data.unlink()


def recordings(folder: Path) -> None:
    saved = folder / "as-saved"
    for capture, options in {
        "chan1-0.bin": ["--format", "ri8", "--constellation", "pam2", "--training", saved / "Jul 9_0841train.csv"],
        "10km_16QAM_28_3.mat": ["--constellation", "qam16", "--training-column", 2],
    }.items():
        printed, cost = unsmear("equalize", saved / capture, *options, "--train", 2000, "--json")
        report = json.loads(printed)
        print(f"{capture}: at sample {report['position']}, {report['errors']} errors in {report['scored']:,}; {cost}")

    options = "--format ci16_le --constellation qpsk --samples-per-symbol 6.667 --output blind.npz"
    _, cost = unsmear("equalize", saved / "small_sample_256k.bin", *options.split())
    decided, labelled = np.load("blind.npz")["symbols"], np.load(folder / "sat_qpsk_75m_cfo.npz")
    qpsk = Constellation("qpsk")
    labels = qpsk.nearest(labelled["points"][labelled["symbols"]])
    wrong = min(
        np.count_nonzero(turned[labels] != decided[first : first + len(labels)])
        for turned in rotations(qpsk)
        for first in range(7250, 7350)  # the labels begin at about symbol 7302
    )
    print(f"small_sample_256k.bin, blind: {wrong} of {len(labels):,} differ from the labels; {cost}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=0.2, help="size of the large capture; 0 skips it")
    parser.add_argument("--recordings", type=lambda text: Path(text).resolve(), help="the public recordings' folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        start_up()
        reader_speeds()
        if args.recordings:
            recordings(args.recordings)
        if args.gigabytes:
            large_captures(args.gigabytes)


if __name__ == "__main__":
    main()
