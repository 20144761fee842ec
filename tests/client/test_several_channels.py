"""Several channels and streams through the service: binary frames, JSON and the Python client."""

import numpy as np
import pytest

import unsmear_client
from engine.test_several import assert_same, dual, whole
from service_support import ask, create, hear, open_stream
from unsmear import InputError, Result, simulate

SIZES = {"channels": 2, "streams": 2}


def test_the_client_gives_the_librarys_results(server):
    link = dual(60_000)  # large enough to be cut into several frames
    with unsmear_client.connect(server.url, constellation="qpsk", samples_per_symbol=2, temporary=True, **SIZES) as eq:
        with pytest.raises(InputError, match=r"shape \(n, 2\)"):
            eq.process(link.samples[:, 0])
        out = Result.join([eq.process(link.samples, link.symbols[:50_000]), eq.flush()])
        assert [each.trained for each in eq.stats().streams] == [50_000] * 2
    assert_same(out, whole(link, link.symbols[:50_000]))


@pytest.mark.parametrize("name", ["pam4", "qpsk"])
def test_json_frames_have_a_row_for_each_sample(server, name):
    link = simulate.several(name, 2000, taps=[[1, 0.2], [0.3, 1]], snr_db=30)
    rows = link.samples if name == "pam4" else np.stack([link.samples.real, link.samples.imag], axis=2)
    request = {"type": "samples", "samples": rows.tolist(), "training": link.symbols[:800].tolist()}
    with open_stream(create(server, constellation=name, **SIZES)) as socket:
        hear(socket)
        refusal = ask(socket, type="samples", samples=[1, 2, 3, 4])
        answer = ask(socket, **request, outputs=["symbols", "posteriors", "equalized"])
    assert (refusal["code"], "shape (n, 2)" in refusal["message"]) == ("bad_input", True)
    assert answer["symbols"][800:] == link.symbols[800 : answer["count"]].tolist()
    assert np.shape(answer["posteriors"]) == (answer["count"], 2, 4)
    assert np.shape(answer["equalized"]) == (answer["count"], *rows.shape[1:])
