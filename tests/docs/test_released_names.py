"""Every Python name that the manual of 0.1.0 shows is still there, with the arguments that it shows.

Add to these lists at each release, and never take from them. The GNU Radio block's are in tests/gnuradio.
"""

import inspect
import pkgutil
import subprocess
import sys

import pytest

import unsmear
import unsmear_client
from unsmear import simulate

SIGNATURES = {
    "unsmear.Config": "constellation bit_labels samples_per_symbol model adapt frame search_range",
    "unsmear.Constellation.indices_from_bits": "",
    "unsmear.Constellation.indices_from_points": "",
    "unsmear.Equalizer.process": "samples training training_start",
    "unsmear.Equalizer.restore": "fresh adapt",
    "unsmear.Result.join": "",
    "unsmear.warm_up": "",
    "unsmear.prbs.bits": "name count start inverted",
    "unsmear.search.find_training": "samples values samples_per_symbol",
    "unsmear.simulate.link": "constellation count seed symbols values samples_per_symbol pulse rolloff taps "
    "tap_spacing change_at changed_taps change_over square cube delay clock_ppm carrier_offset phase phase_noise "
    "snr_db snr_of gain dc",
    "unsmear.simulate.preset": "",
    "unsmear_client.connect": "url api_key name session_id temporary outputs retry_for",
    "unsmear_client.connect_async": "url api_key retry_for",
    "unsmear_service.local.temporary_server": "",
}
EQUALIZER = "process flush stats snapshot reset config constellation next_label"
SESSIONS = "create get list delete reset snapshot restore"


def lacking(thing, names):
    return [name for name in names.split() if not hasattr(thing, name)]


@pytest.mark.parametrize("name", SIGNATURES)
def test_functions_and_their_arguments(name):
    assert set(SIGNATURES[name].split()) <= set(inspect.signature(pkgutil.resolve_name(name)).parameters)


def test_submodules_need_only_the_package_imported():
    subprocess.run([sys.executable, "-c", "import unsmear; unsmear.search.find_training, unsmear.simulate"], check=True)


def test_the_library_s_attributes():
    link, equalizer = simulate.preset("backplane", 3000), unsmear.Equalizer(constellation="pam4")
    equalizer.process([], link.symbols[:2000])
    result = unsmear.Result.join([equalizer.process(link.samples), equalizer.flush()])
    assert not lacking(equalizer, f"{EQUALIZER} taps feedback_taps")
    assert not lacking(equalizer.constellation, "points")
    assert not lacking(result, "start symbols posteriors llrs equalized locked resolved bursts")
    assert not lacking(result.bursts[0], "index position snr_db carrier_offset")
    assert not lacking(
        equalizer.stats(),
        "symbols trained bursts scored training_ser training_log_loss predicted_ser information_rate snr_db locked "
        "resolved status model delay carrier_offset clock_error_ppm",
    )
    assert not lacking(link, "samples symbols constellation samples_per_symbol noise_variance")
    assert unsmear.UNKNOWN == 65535
    assert issubclass(unsmear.SnapshotError, unsmear.InputError)


@pytest.mark.parametrize("name", ["multipath", "backplane", "optical", "satellite", "notch", "paper", "paper-flip"])
def test_presets(name):
    assert not lacking(simulate.PRESETS[name], "description settings")


def test_the_client_s_attributes(server):
    with unsmear_client.connect(server.url, constellation="pam2", temporary=True) as remote:
        assert not lacking(remote, f"{EQUALIZER} stream checkpoint close session_id")
    assert not lacking(unsmear_client.Sessions, SESSIONS) + lacking(unsmear_client.AsyncSessions, SESSIONS)
    assert issubclass(unsmear_client.Unavailable, unsmear_client.ServiceError)
