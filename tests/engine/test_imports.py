"""What is loaded and compiled, and when. Each test needs an interpreter of its own."""

import subprocess
import sys


def printed_by(program: str) -> str:
    return subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def test_settings_results_and_codecs_do_not_load_numba():
    program = """
import sys
import unsmear, unsmear.config, unsmear.result, unsmear.protocol.binary, unsmear.protocol.text
unsmear.Config(constellation="qam16", model="lre").build_constellation().bits
print(sorted({"numba", "llvmlite", "fastapi"} & set(sys.modules)))
"""
    assert printed_by(program) == "[]"


def test_nothing_compiles_or_loads_after_warm_up():
    program = """
import sys
import numba, numpy as np
import unsmear
from unsmear import config, result, simulate

def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("unsmear")]
    kernels = [item for module in modules for item in vars(module).values() if numba.extending.is_jitted(item)]
    return {(kernel.__name__, str(signature)) for kernel in kernels for signature in kernel.signatures}

unsmear.warm_up()
warm = signatures()
assert warm
newton = {"kind": "lre", "optimizer": "newton", "feedback": 2}
for model in (*config.KINDS, newton):
    for name, period, dtype in (("pam4", 1, "f4"), ("qpsk", 2.5, ">c8")):
        sent = simulate.link(name, 1200, samples_per_symbol=period, taps=(1, 0.3), snr_db=25)
        pilots = {"pilots": {"symbols": [0.1, -0.1], "period": 600, "offset": 500}}
        for training, frame in ((None, None), (sent.symbols, None), (sent.symbols[:400], pilots)):
            equalizer = unsmear.Equalizer(constellation=name, samples_per_symbol=period, model=model, frame=frame)
            first = equalizer.process(sent.samples.astype(dtype), training=training)
            restored = unsmear.Equalizer.restore(equalizer.snapshot())
            for out in (first, restored.flush(), restored.process(sent.samples), restored.process([])):
                for output in result.OUTPUTS:
                    getattr(out, output)
print(sorted(signatures() - warm))
"""
    assert printed_by(program) == "[]"
