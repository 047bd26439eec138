"""The interpreter accepts kernels that the compiler rejects, so compile them for a GPU, which need not be present."""

import importlib.util
import os
import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from rtvc.exemplar.dictionary import build_dictionary
from rtvc.exemplar.solver import SolverSettings
from rtvc.exemplar.triton_solver import TritonDenseStep, TritonPrunedStep


class CompileOnlyDriver:
    def get_current_device(self): return 0
    def get_current_stream(self, device): return 0
    def get_current_target(self): return GPUTarget("cuda", 90, 32)


def compile_kernel(function, *arguments, run=JITFunction.run, **options):
    if run(function, *arguments, **options | {"warmup": True}).asm["cubin"]:
        print(function.__name__)


driver.set_active(CompileOnlyDriver())
JITFunction.run = compile_kernel
dictionary = build_dictionary(np.ones((100, 216), np.float32), np.ones(100, bool), length=1)
for step_class in (TritonPrunedStep, TritonDenseStep):
    step_class(dictionary, SolverSettings(iterations=1), device="cpu", batch_size=2).run(1)
"""


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton, which is built for Linux only")
def test_kernels_compile_for_hopper():
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    output = subprocess.check_output([sys.executable, "-W", "error::UserWarning", "-c", PROGRAM], env=environment)
    assert output.split() == [b"score_leaves", b"solve_pruned", b"update_dense"]
