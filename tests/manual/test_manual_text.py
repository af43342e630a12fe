"""What the manual names must exist: its links, options, variables, paths, make targets and extras."""

import ast
import json
import re

import pytest

from kinelens.cli.parser import build_parser
from tests.manual.pages import PAGES, ROOT, SLOW, blocks_in, blocks_of, programs_in, prose_of

MARKS = (None, SLOW, *(f"not run: {reason}" for reason in ("install", "make", "GPU", "camera", "Ray")))
LANGUAGES = ("sh", "python", "pycon", "json", "csv", "text")
OTHER_PROGRAMS = ("make", "pip", "python3", "source", "ffmpeg")
OTHER_PROGRAMS_OPTIONS = {
    "--cpus",
    "--inputs",
    "--only",
    "--no-deps",
    "--loadEngine",
    "--system-site-packages",
}
SOURCE_FOLDERS = ("runtime", "export", "kernels", "benchmarks", "tests", "examples")

every_page = pytest.mark.parametrize("page", PAGES)


def code_in(page):
    """Its blocks, and each stretch of its prose that stands in backticks."""
    inline = re.findall(r"`([^`]+)`", prose_of(PAGES[page]))
    return [*(block.text for block in blocks_of(page)), *(" ".join(code.split()) for code in inline)]


def named_in(page, pattern):
    return {name for code in code_in(page) for name in re.findall(pattern, code, re.M)}


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def sources(*patterns):
    return "\n".join(path.read_text(encoding="utf-8") for own in patterns for path in ROOT.glob(own))


def command_line_options():
    (commands,) = build_parser()._subparsers._group_actions
    return [set(action.option_strings) for parser in commands.choices.values() for action in parser._actions]


def test_blocks_are_found_with_their_marks():
    text = "Words\n\n<!-- slow -->\n```sh\na 'b c' \\\n  d  # why\n```\n\n1. Item\n   ```\n   e\n   ```\n"
    marked, bare = blocks_in(text)
    assert (marked.line, marked.mark, marked.commands()) == (4, "slow", [["a", "b c", "d"]])
    assert (bare.mark, bare.language) == (None, "")


@every_page
def test_every_block_is_classed_and_parses(page):
    assert "```" not in prose_of(PAGES[page])
    for block in blocks_of(page):
        assert block.language in LANGUAGES and block.mark in MARKS, block
        if block.language == "sh":
            for name, *arguments in (own for command in block.commands() for own in programs_in(command)):
                assert name in OTHER_PROGRAMS or (name == "kinelens" and build_parser().parse_args(arguments))
        elif block.language == "python":
            ast.parse(block.text, str(block))
        elif block.language == "json":
            json.loads(block.text)
        else:
            assert not re.search(r"^kinelens ", block.text, re.M), f"{block} holds a command"


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose_of(PAGES[page])):
        name, _, anchor = link.partition("#")
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists() and (not anchor or anchor in anchors_of(target)), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[[^]]+\]\(docs/([^)]+)\)", prose_of(PAGES["README.md"]), re.M)
    assert {"README.md", *listed} == set(PAGES)


def test_the_source_names_only_pages_that_exist():
    named = re.findall(r"docs/([\w-]+\.md)", sources(*(f"{folder}/**/*.py" for folder in SOURCE_FOLDERS)))
    assert named and set(named) <= set(PAGES)


def test_the_manual_and_the_command_line_have_the_same_options():
    named = {name for page in PAGES for name in named_in(page, r"(?<!\S)--?[a-zA-Z][\w-]*")}
    options = command_line_options()
    assert [spellings for spellings in options if spellings and not spellings & named] == []
    assert {name for name in named if name.startswith("--")} - set().union(*options) == OTHER_PROGRAMS_OPTIONS


@every_page
def test_make_targets_extras_and_variables_exist(page):
    rules = re.findall(r"^([\w -]+):(?!=)", sources("Makefile", "kernels/*.mk"), re.M)
    assert named_in(page, r"^make ([a-z][\w-]*)") <= set(" ".join(rules).split())
    extras = sources("pyproject.toml").partition("optional-dependencies]")[2].partition("\n\n")[0]
    wanted = {name for own in named_in(page, r'"(?:\.|kinelens)\[([\w,-]+)\]') for name in own.split(",")}
    assert wanted <= set(re.findall(r"^([\w-]+) =", extras, re.M))
    code = sources(
        "runtime/**/*.py", "tests/untrusted/*.py", "CMakeLists.txt", "kernels/**/*.cmake", "kernels/cpu/*.cpp"
    )
    assert named_in(page, r"KINELENS_\w+") <= set(re.findall(r"KINELENS_\w+", code))


@every_page
def test_paths_exist(page):
    paths = named_in(page, rf"^(?:\w+ )?((?:{'|'.join(SOURCE_FOLDERS)})/[\w*./-]*)")
    if page == "architecture.md":
        within = named_in(page, r"^[\w/]+(?:\.py|\.json|/)$") - paths
        paths |= {f"runtime/kinelens/{path}" if "/" in path else f"*/kinelens*/**/{path}" for path in within}
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []
