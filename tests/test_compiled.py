"""Kernels that were compiled once load in a new process without the compiler's library."""

import subprocess
import sys

SCRIPT = """
import sys, hazreg
data, formula = hazreg.datasets.load("veteran"), "Surv(time, status) ~ karno + celltype"
fits = [hazreg.coxph(formula, data), hazreg.hare(formula, data), hazreg.survfit(formula, data)]
fits.append(hazreg.rsf(formula, data, ntree=5, seed=0))
print([fit.predict(data[:3]).survival([30]).to_numpy().tolist() for fit in fits])
print("numba.np.arraymath" in sys.modules)
"""


def test_cached_kernels_load_lightly():
    def run(script):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
        return done.stdout.split(b"\n")[:2]

    prepared = "from numba.core.registry import cpu_target; cpu_target.target_context.refresh()"
    (expected, heavy), (found, light) = run(prepared + SCRIPT), run(SCRIPT)
    assert found == expected
    assert (heavy.strip(), light.strip()) == (b"True", b"False")
