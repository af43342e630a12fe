"""Runs each page's examples in order, in a folder of its own."""

import doctest
import functools
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from kinelens.cli import main
from tests.manual.pages import PAGES, SLOW, blocks_of, for_a_shell, programs_in

MADE_BY = {
    "falls": "locate.md",
    "falls.kinelens": "locate.md",
    "site.kinelens": "people.md",
    "archive.kinelens": "events.md",
}
"""Models that other pages go on to use."""
OUTPUT_OPTIONS = ("-o", "--report", "--maps", "--submission")


def run_command(command):
    programs = programs_in(command)
    assert any(program[0] == "kinelens" for program in programs), f"say why {command} is not run"
    if programs == [command]:
        status = main(command[1:])
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = ["bash", "-o", "pipefail", "-c", for_a_shell(command)]
        status = subprocess.run(shell, env={**os.environ, "PATH": path}, stdin=subprocess.DEVNULL).returncode
    assert status == 0, for_a_shell(command)
    for option, output in pairwise(command):
        assert option not in OUTPUT_OPTIONS or Path(output).exists(), for_a_shell(command)


def run_block(block, names):
    if block.language == "sh":
        for command in block.commands():
            run_command(command)
    elif block.language == "python":
        exec(compile("\n" * block.line + block.text, PAGES[block.page], "exec"), names)
    else:
        session = doctest.DocTestParser().get_doctest(block.text, names, str(block), block.page, block.line)
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
        failed, attempted = runner.run(session, clear_globs=False)
        assert attempted and not failed, block
        names.update(session.globs)


def examples(page, mark=None):
    return [b for b in blocks_of(page) if b.language in ("sh", "python", "pycon") and b.mark == mark]


@pytest.fixture(scope="module")
def follow(tmp_path_factory, named_files, tiny_models, unavailable):
    """Runs a page's examples once, and gives the folder that they leave."""

    @functools.cache
    def follow(page, mark=None):
        folder, blocks, names = tmp_path_factory.mktemp("page") / "work", examples(page, mark), {}
        text = "".join(block.text for block in blocks)
        if "ffmpeg" in text and not shutil.which("ffmpeg"):
            unavailable("ffmpeg is not installed")
        shutil.copytree(named_files, folder)
        for name, maker in MADE_BY.items():
            if maker != page and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w.])", text):
                shutil.copytree(follow(maker) / name, folder / name)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            for block in blocks:
                run_block(block, names)
        return folder

    return follow


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_run(follow, page):
    follow(page)


@pytest.mark.acceptance
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, SLOW)])
def test_the_slow_examples_run(follow, page):
    follow(page, SLOW)


@pytest.mark.parametrize("command", ["kinelens run absent.kinelens absent.mp4", "pip install .", "make test"])
def test_a_command_that_fails_or_cannot_run_here_is_noticed(command):
    with pytest.raises(AssertionError):
        run_command(command.split())
