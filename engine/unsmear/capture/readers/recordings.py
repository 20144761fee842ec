"""SigMF and WAV: recordings with channels and a sample rate, read a piece at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsmear import InputError
from unsmear.capture.readers.contents import Contents, Series

SPS_KEY = "unsmear:samples_per_symbol"


def read_sigmf(path: Path) -> Contents:
    import sigmf

    names = sigmf.sigmffile.get_sigmf_filenames(path)
    if path.suffix.lower() == ".sigmf-data" and not names["meta_fn"].exists():
        raise InputError(f"{names['meta_fn']} is missing: without it, give --format for {path}")
    recording = sigmf.fromfile(path, skip_checksum=True, autoscale=False)
    if recording.data_file is None and recording.data_buffer is None:
        raise InputError(f"{path} describes samples, but {names['data_fn']} is missing")
    if any(capture.get("core:header_bytes") for capture in recording.get_captures()[1:]):
        raise InputError(f"{path} has headers between its captures (core:header_bytes), which is not supported")
    fields, channels = recording.get_global_info(), recording.num_channels

    def channel(number: int) -> Series:
        def fetch(start: int, stop: int) -> NDArray[Any]:
            return np.asarray(recording.read_samples(start, stop - start)).reshape(-1, channels)[:, number]

        return Series(f"channel {number + 1}" if channels > 1 else "samples", recording.sample_count, fetch)

    return Contents(
        path,
        f"SigMF {fields['core:datatype']}",
        [channel(number) for number in range(channels)],
        facts={"samples_per_symbol": float(fields.get(SPS_KEY, 0)), "fs": float(fields.get("core:sample_rate", 0))},
        companions=[names["meta_fn"], recording.data_file or path],
    )


def read_wav(path: Path) -> Contents:
    import soundfile

    header = soundfile.info(path)
    precision = "float64" if header.subtype in ("DOUBLE", "PCM_32") else "float32"
    names = {1: ["samples"], 2: ["I", "Q"]}.get(header.channels, [f"channel {n + 1}" for n in range(header.channels)])

    def channel(number: int) -> Series:
        def fetch(start: int, stop: int) -> NDArray[Any]:
            frames, _ = soundfile.read(path, start=start, stop=stop, dtype=precision, always_2d=True)
            return np.asarray(frames[:, number])

        return Series(names[number], header.frames, fetch)

    series = [channel(number) for number in range(header.channels)]
    return Contents(path, f"WAV, {header.subtype_info}", series, sample_rate=float(header.samplerate))
