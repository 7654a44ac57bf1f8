import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from malocate import _native

TESTS = Path(__file__).parent
KERNEL_TESTS = [TESTS / f"test_{area}.py" for area in ("svd", "lasso", "pairs", "complete")]
VECTOR_BITS = {"portable": 128, "baseline": 128, "avx2": 256, "avx512": 512}
REPORT = "from malocate._native import *; print(instruction_set, core.vector_bits)"


def python_with(instruction_set, *arguments):
    environment = os.environ | {"MALOCATE_INSTRUCTION_SET": instruction_set}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_widest_variant_is_the_default():
    widest = max(_native.available, key=VECTOR_BITS.get)
    assert python_with("", "-c", REPORT).stdout.split()[0] == widest


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
@pytest.mark.parametrize(("name", "flag"), [("avx2", "avx2"), ("avx512", "avx512vl")])
def test_detection_agrees_with_the_operating_system(name, flag):
    flags = Path("/proc/cpuinfo").read_text().split()
    assert (name in _native._cpu.instruction_sets()) == (flag in flags)


@pytest.mark.parametrize("name", _native.available)
def test_the_override_picks_a_variant(name):
    assert python_with(name, "-c", REPORT).stdout.split() == [name, str(VECTOR_BITS[name])]


def test_an_unknown_override_is_refused():
    process = python_with("mmx", "-c", REPORT)
    assert process.returncode == 1
    assert "MALOCATE_INSTRUCTION_SET is 'mmx'" in process.stderr


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
@pytest.mark.parametrize(
    ("name", "used", "unused"),
    [
        ("baseline", r"\smulps\s.*%xmm", r"%[yz]mm|\svfmadd"),
        ("avx2", r"\svfmadd\w+ps\s.*%ymm", r"%zmm|%k[1-7]"),
        ("avx512", r"\svfmadd\w+ps\s.*%zmm", r"\smulps\s"),
    ],
    ids=["baseline", "avx2", "avx512"],
)
def test_each_variant_uses_its_own_instructions(name, used, unused):
    module = find_spec(f"malocate._native._{name}")
    if module is None:
        pytest.skip(f"the {name} variant is not built")
    code = subprocess.check_output(
        ["objdump", "-d", "--no-show-raw-insn", module.origin], text=True
    )
    assert len(re.findall(used, code)) > 100
    assert not re.findall(unused, code)


@pytest.mark.parametrize("name", sorted(set(_native.available) - {_native.instruction_set}))
def test_the_kernels_pass_their_tests_on_the_other_variants(name):
    process = python_with(name, "-m", "pytest", "-q", "-p", "no:cacheprovider", *KERNEL_TESTS)
    assert process.returncode == 0, process.stdout
