"""Runs the commands and Python snippets of the manual as a reader would, and follows its links."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import typer

from farflung.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


def as_script(found):
    return "".join(
        code if language == "sh" else f"python -c {shlex.quote(code)}\n" for language, code in found
    )


def with_free_ports(script):
    with ExitStack() as held:
        return re.sub(
            r"127\.0\.0\.1:\d+",
            lambda _: "{}:{}".format(
                *held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
            ),
            script,
        )


def run_in_shell(script, folder, patience=250):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with open(folder / "output", "w+") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            code = shell.wait(patience)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    printed = (folder / "output").read_text()
    assert code == 0, printed
    return printed


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    printed = run_in_shell(with_free_ports(as_script(blocks("docs/tutorial.md", "sh", "python"))), tmp_path)
    ((_, shown),) = blocks("docs/tutorial.md", "text")
    assert shown in printed
    for line in shown.splitlines()[2:]:  # daemons give the same rows and weights, but round local weights
        assert len(re.findall(" +".join(map(re.escape, line.split()[:5])) + " ", printed)) == 2


def test_the_readme_works_on_the_tutorials_files(tmp_path):
    """`make` and `pip` lines are left to `make test` itself and to the installation tests."""
    found = [
        each for each in blocks("README.md", "sh", "python") if not re.search(r"^(make|pip) ", each[1], re.M)
    ]
    printed = run_in_shell(as_script([blocks("docs/tutorial.md", "python")[0], *found]), tmp_path)
    assert "north 17" in printed
    assert (tmp_path / "top.html").exists()


def test_the_python_page_runs(tmp_path):
    script = as_script([("python", "\n".join(code for _, code in blocks("docs/python.md", "python")))])
    printed = run_in_shell(script, tmp_path)
    assert re.search(r"^south 17 .* c3$", printed, re.M)
    assert "-1 [-1]" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_command_has_an_example():
    def leaves(command):
        children = getattr(command, "commands", {}).values()
        return [leaf for child in children for leaf in leaves(child)] if children else [command]

    commands = leaves(typer.main.get_command(app))
    assert len(commands) > 10
    assert [each.name for each in commands if "Example: farflung " not in each.help] == []


def test_help_imports_no_numeric_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "farflung", "--help"]
    imported = set(
        re.findall(r"\| +(\w+)", subprocess.run(arguments, capture_output=True, text=True, check=True).stderr)
    )
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "scipy", "sklearn", "pandas", "pyarrow"}


def test_version_and_completion(command):
    assert re.fullmatch(r"farflung \d+\.\d+\.\d+\n", command("--version").stdout)
    environment = os.environ | {
        "_FARFLUNG_COMPLETE": "complete_bash",
        "COMP_WORDS": "farflung s",
        "COMP_CWORD": "1",
    }
    done = subprocess.run([sys.executable, "-m", "farflung"], env=environment, capture_output=True, text=True)
    assert sorted(done.stdout.split()) == ["score", "site", "status"]
