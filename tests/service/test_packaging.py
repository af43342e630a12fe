"""What a type checker and an import see. `make lint` checks the direction of imports."""

import ast
import importlib
import re
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from kinelens import _kernels
from tests.service.released import ROOT

tomllib = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")

ENGINES = {"onnxruntime", "onnxruntime-gpu", "openvino", "tensorrt", "torch"}
RUNTIME = ROOT / "runtime/kinelens"


def stated_functions(body, owner):
    """Each function of the stub, and its signature in the extension."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from stated_functions(node.body, getattr(owner, node.name))
        elif isinstance(node, ast.FunctionDef):
            yield node, getattr(owner, node.name).__doc__.splitlines()[0]


def test_the_stub_names_all_that_the_extension_has_and_counts_its_arguments():
    body = ast.parse((RUNTIME / "_kernels.pyi").read_text()).body
    names = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    assert names == {name for name in dir(_kernels) if not name.startswith("_")}
    for stated, signature in stated_functions(body, _kernels):
        assert len(stated.args.posonlyargs + stated.args.args) == len(re.findall(r"\w+: ", signature)), (
            signature
        )


def imported_at_once(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.module
    elif not isinstance(node, ast.FunctionDef):
        for child in ast.iter_child_nodes(node):
            yield from imported_at_once(child)


def test_export_and_the_engines_are_imported_only_inside_functions():
    lazy = {"kinelens_export", "onnxruntime", "openvino", "tensorrt", "tensorrt_rtx", "pycuda", "scipy"}
    for path in RUNTIME.rglob("*.py"):
        assert not lazy & {
            name.partition(".")[0] for name in imported_at_once(ast.parse(path.read_text()))
        }, path


def test_importing_every_public_name_tries_no_framework_and_no_gpu_driver():
    """The hook also hears of what is not installed."""
    code = (
        "import sys; sys.addaudithook(lambda kind, of: kind in ('import', 'ctypes.dlopen') and print(of[0]))"
    )
    tried = subprocess.check_output([sys.executable, "-c", f"{code}\nfrom kinelens import *"], text=True)
    assert "numpy" in tried.split()
    assert not re.findall(
        r"^(?:torch|onnx|openvino|tensorrt|pycuda|cupy|kinelens_export|libcuda).*", tried, re.M
    )


def test_the_kernels_link_no_framework_and_no_cuda_library():
    listing = subprocess.check_output(["objdump", "--private-headers", _kernels.__file__], text=True)
    needed = re.findall(r"NEEDED\s+(\S+?)\.so", listing)
    assert "libc" in needed
    assert all(re.fullmatch(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux.*", name) for name in needed), (
        needed
    )


def requirements(extra=None):
    """Of the base install, or of one extra and those that it takes in."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for line in project["optional-dependencies"][extra] if extra else project["dependencies"]:
        if (requirement := Requirement(line)).name == "kinelens":
            yield from (own for name in requirement.extras for own in requirements(name))
        else:
            yield requirement


def test_the_base_install_has_no_engine_and_no_capped_version():
    assert not {own.name for own in requirements()} & ENGINES
    for extra in (None, "cpu", "openvino", "gpu", "jetson", "tensorrt", "tensorrt-rtx"):
        assert all(bound.operator == ">=" for own in requirements(extra) for bound in own.specifier)


@pytest.mark.parametrize(
    ("extra", "engines"),
    [
        ("cpu", {"onnxruntime"}),
        ("gpu", {"onnxruntime-gpu"}),
        ("openvino", {"openvino"}),
        ("tensorrt", {"tensorrt"}),
        ("jetson", set()),
    ],
)
def test_an_extra_brings_only_its_own_engine(extra, engines):
    assert {own.name for own in requirements(extra)} & ENGINES == engines
