import sys

import numpy as np
import pytest
import torch

import rtvc
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.exemplar.device_step import DeviceStep
from tests.support.signals import RATE, measure_mcd


def raise_device_error(*_):
    raise RuntimeError("CUDA error: launch failure\nlong advice")


def test_converters_that_share_a_device_match_the_cpu(voice, sample):
    """The two streams alternate on one thread, and the factory's batch has room for only one."""
    factory, clips = SolverFactory(voice, "torch-cpu"), [sample[:RATE], sample[RATE : 2 * RATE]]
    converters, outputs = [rtvc.Converter(voice, RATE, solver=factory) for _ in clips], [[], []]
    for start in range(0, RATE, RATE // 100):
        for converter, clip, output in zip(converters, clips, outputs, strict=True):
            output.append(converter.process(clip[start : start + RATE // 100]))
    for clip, output in zip(clips, outputs, strict=True):
        assert measure_mcd(np.concatenate(output), rtvc.Converter(voice, RATE).process(clip)) < 0.5


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_absent_device_is_a_clear_error(voice, monkeypatch):
    with pytest.raises(rtvc.RtvcError, match="solver 'cuda': PyTorch finds no such device"):
        SolverFactory(voice, "cuda")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rtvc.RtvcError, match="needs PyTorch"):
        SolverFactory(voice, "cuda")
    assert SolverFactory(voice, "auto").device is None


def test_device_failure_while_loading_is_a_clear_error(voice, monkeypatch):
    monkeypatch.setattr(DeviceStep, "__init__", lambda *_: raise_device_error())
    with pytest.raises(rtvc.RtvcError, match=r"could not load this voice \(CUDA error: launch failure\)"):
        SolverFactory(voice, "torch-cpu")


def test_device_failure_falls_back_to_the_cpu_without_a_gap(voice, sample, monkeypatch):
    converter = rtvc.Converter(voice, RATE, solver="torch-cpu")
    before = converter.process(sample[:RATE])
    monkeypatch.setattr(DeviceStep, "run", raise_device_error)
    actual = np.concatenate([before, converter.process(sample[RATE:])])
    assert "(CUDA error: launch failure)" in converter.solver_factory.error_message
    assert measure_mcd(actual, rtvc.Converter(voice, RATE).process(sample)) < 3
