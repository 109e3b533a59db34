"""Each test edits a copy of the package, which has one small kernel added, and runs it in a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import anomaly_math

STEP = """
from anomaly_math.neighbours.lanes import LANES
from anomaly_math.runtime.kernel import step

@step
def grow(number):
    return number + LANES
"""
KERNEL = """
from anomaly_math import a_step
from anomaly_math.runtime.kernel import kernel

@kernel
def twice(number):
    return 2 * a_step.grow(number)
"""
PROGRAM = "from anomaly_math.a_kernel import twice; print(twice(1), len(twice.stats.cache_hits))"


def run(package):
    """The kernel's answer, and whether it came from the cache."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", PROGRAM],
        cwd=package.parent,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    answer, cached = map(int, done.stdout.split())
    assert ("compiling kernels" in done.stderr) != cached
    return answer, bool(cached)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    package = tmp_path_factory.mktemp("compiled") / "anomaly_math"
    shutil.copytree(Path(anomaly_math.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "a_step.py").write_text(STEP)
    (package / "a_kernel.py").write_text(KERNEL)
    assert run(package) == (130, False)
    return package


@pytest.fixture
def package(compiled, tmp_path):
    return shutil.copytree(compiled, tmp_path / "anomaly_math")


def test_a_change_to_an_inlined_step_is_seen(package):
    edit(package / "a_step.py", "number + LANES", "number - LANES")
    assert run(package) == (-126, False)


def test_a_change_to_a_constant_that_a_step_imports_is_seen(package):
    edit(package / "neighbours/lanes.py", "LANES = 64", "LANES = 32")
    assert run(package) == (66, False)


def test_a_change_to_a_file_that_the_kernel_does_not_use_keeps_the_cache(package):
    edit(package / "neighbours/walk.py", "import ", "import  ")
    assert run(package) == (130, True)


def flip_a_bit(content):
    at = content.index(b"twice")
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(("pattern", "damage"), [("*.nbi", lambda _: b""), ("*.nbc", flip_a_bit)])
@pytest.mark.slow
def test_a_damaged_cache_is_rebuilt(package, pattern, damage):
    (path,) = package.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert run(package) == (130, False)
    assert run(package) == (130, True)
