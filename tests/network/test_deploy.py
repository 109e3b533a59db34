"""The deployment files. No container engine is needed: the services' own commands run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.network.peers import PATIENCE, eventually

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
SITES = [name for name, service in SERVICES.items() if "healthcheck" in service]
BIN = Path(sys.executable).parent
# A container has a name, interfaces and ports of its own. Here loopback and free ports stand in.
STAND_INS = {"{site}": "127.0.0.1", "0.0.0.0": "127.0.0.1", "7600": "0"}


def compose_command():
    for command in (["docker-compose"], ["docker", "compose"]):
        if (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], capture_output=True).returncode
        ):
            return command
    assert not os.environ.get("CI"), "Compose is not installed"
    return pytest.skip("Compose is not installed")


def test_compose_accepts_the_file():
    done = subprocess.run([*compose_command(), "config", "--format", "json"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    assert len(SITES) == 6
    assert {service["image"] for service in services.values()} == {"farflung"}
    assert set(services["coordinator"]["depends_on"]) == set(SITES)
    for name in [*SITES, "coordinator"]:
        assert [volume["source"] for volume in services[name]["volumes"]] == [name]


def test_the_image_runs_as_a_plain_user_who_owns_each_mount_point():
    words = (ROOT / "Dockerfile").read_text().split()
    assert words[words.index("USER") + 1] == words[words.index("--uid") + 1] != "0"
    assert {volume.split(":")[1] for volume in SERVICES["setup"]["volumes"]} <= set(words)


@pytest.mark.slow
def test_the_services_own_commands_run_the_whole_routine(tmp_path):
    def start(name, command=None, **options):
        service = SERVICES[name]
        folder = tmp_path / name / service["working_dir"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        env = os.environ | service.get("environment", {}) | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        words = [STAND_INS.get(word, word) for word in command or service["command"]]
        return subprocess.Popen(words, cwd=folder, env=env, text=True, **options)

    assert start("setup").wait(PATIENCE) == 0
    assert start("setup").wait(PATIENCE) == 0  # as at each later `up`
    for name in [*SITES, "coordinator"]:  # each is left with its own volume alone
        (mount,) = SERVICES[name]["volumes"]
        assert mount in SERVICES["setup"]["volumes"]
        target = mount.split(":/")[1]
        shutil.move(tmp_path / "setup" / target, tmp_path / name / target)
    with ExitStack() as stack:
        sites = [stack.enter_context(start(name)) for name in SITES]
        for site in sites:
            stack.callback(site.terminate)
        output, _ = start("coordinator", stdout=subprocess.PIPE).communicate()
        check = SERVICES[SITES[0]]["healthcheck"]["test"][1:]
        eventually(lambda: start(SITES[0], check).wait(PATIENCE) == 0)
    assert [site.returncode for site in sites] == [0] * 6
    assert start(SITES[0], check).wait(PATIENCE) == 3
    assert "Top 10 of 30,000 rows at 6 sites (k=50, sum). Exact." in output
    assert re.search(r"west, temperature_c: About 98\.\d here, .* Fahrenheit", output)
    assert all(list(tmp_path.glob(f"{name}/cluster/{name}/worklists/*.csv")) for name in SITES)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "farflung-site.service"
    unit.write_text((ROOT / "deploy" / unit.name).read_text().replace("/opt/farflung/bin", str(BIN)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stderr
