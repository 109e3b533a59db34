"""Installs the package into a new environment outside the checkout, and runs the demo there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


def run(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def install(requirement, folder):
    run(sys.executable, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", "--quiet", "--constraint", ROOT / "requirements.lock", requirement)
    return folder / "env/bin/farflung"


def test_from_a_local_git_url(tmp_path):
    command = install(f"git+{ROOT.as_uri()}", tmp_path)
    assert "Exact." in run(command, "demo", cwd=tmp_path).stdout
    assert (tmp_path / "farflung-demo.html").exists()


def test_from_a_wheel_in_a_read_only_place(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    command = install(next(tmp_path.glob("*.whl")), tmp_path)
    run("chmod", "-R", "a-w", tmp_path / "env")
    # root writes wherever it likes, unless it gives that right up
    as_plain_user = [shutil.which("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    try:
        done = run(*as_plain_user, command, "demo", cwd=tmp_path, env=environment)
    finally:
        run("chmod", "-R", "u+w", tmp_path / "env")
    assert "Exact." in done.stdout
    assert "compiling kernels" in done.stderr
    assert list((tmp_path / "cache").rglob("*.nbi"))
    assert not list((tmp_path / "env").rglob("*.nbi"))
