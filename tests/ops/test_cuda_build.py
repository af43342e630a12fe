"""How the build finds CUDA. None of this needs a GPU."""

import os
import subprocess

import pytest
import toolchain

from kinelens import ops


def configure(folder, release, setting):
    """Run toolkit.cmake against an nvcc that only prints its version."""
    toolchain.require("cmake")
    nvcc = folder / "nvcc"
    nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'\n")
    nvcc.chmod(0o755)
    script = folder / "script.cmake"
    script.write_text(
        "cmake_minimum_required(VERSION 3.22)\nmacro(enable_language)\nendmacro()\n"
        f'include("{toolchain.ROOT}/kernels/cuda/toolkit.cmake")\n'
        'message(STATUS "result: ${KINELENS_WITH_CUDA} ${KINELENS_CUDA_ARCHITECTURE_NAMES}")\n'
    )
    environment = {"PATH": os.environ["PATH"], "CUDACXX": str(nvcc), "KINELENS_CUDA": setting}
    return subprocess.run(["cmake", "-P", script], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("release", "setting", "wanted"),
    [
        ("12.6", "", "ON 75 80 87 90"),
        ("12.9", "auto", "ON 75 80 87 90 100 101 120"),
        ("13.0", "ON", "ON 75 80 87 90 100 110 120"),
        ("13.0", "OFF", "OFF"),
        ("11.8", "auto", "OFF"),
    ],
)
def test_architectures_follow_the_toolkit(tmp_path, release, setting, wanted):
    assert configure(tmp_path, release, setting).stdout.partition("result: ")[2].strip() == wanted


@pytest.mark.parametrize(("setting", "complaint"), [("ON", "no CUDA toolkit"), ("maybe", "ON, OFF or auto")])
def test_settings_that_cannot_be_met_stop_the_build(tmp_path, setting, complaint):
    result = configure(tmp_path, "11.8", setting)
    assert result.returncode != 0
    assert complaint in result.stderr


def test_the_extension_holds_code_for_jetson_orin():
    if os.environ.get("KINELENS_CUDA", "").upper() == "OFF" or "CUDAARCHS" in os.environ:
        pytest.skip("the environment chose another build")
    toolchain.require("nvcc")
    assert "87" in ops.build_info().cuda_architectures
