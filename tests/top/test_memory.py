"""A search that would not fit is refused before it starts, in a process with a real limit on its memory."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")

SCRIPT = """
import resource, numpy as np, psutil, farflung
random = np.random.default_rng(0)
wide, long = random.random((100_000, 200)), random.random((400_000, 2))
farflung.top(long[:2000])
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (200 << 20), -1))
for sources, options in [
    (wide, {}),
    (np.split(wide, 2), {}),
    (long, {"method": "published", "k": 500}),
    (long, {"solving_set": True, "k": 500}),
    (long, {"n": 300_000}),
    (long, {"k": 500}),
]:
    try:
        print(len(farflung.top(sources, **options).outliers))
    except farflung.InputError as error:
        print(error)
"""


def test_the_refusal_names_its_cause_and_what_fits_still_runs():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    one, two, published, saved, many, fitting = done.stdout.splitlines()
    assert "200 columns needs about 236 MB" in one and "200 columns needs about 236 MB" in two
    assert "--ignore" in one
    assert "k=500" in published and "Lower -k" in saved
    assert "n=300,000" in many
    assert fitting == "10"
