"""Times the converter's stages."""

import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rtvc.conversion.converter import Converter
from rtvc.core.array_types import Floats


class Timings(NamedTuple):
    stages_us: dict[str, Floats]  # for each frame; "all" is their sum
    blocks_us: Floats  # for each block


def time_stages(converter: Converter, samples: Floats, block_length: int) -> Timings:
    previous_time = 0.0

    def record_stage(stage: str) -> None:
        nonlocal previous_time
        now = time.perf_counter()
        stage_seconds[stage] += now - previous_time
        previous_time = now

    converter.warm_up()
    converter.stage_observer = record_stage
    stage_seconds: dict[str, float] = defaultdict(float)
    frames, block_seconds = [], []
    for start in range(0, len(samples), block_length):
        start_time = previous_time = time.perf_counter()
        converter.process(samples[start : start + block_length])
        block_seconds.append(time.perf_counter() - start_time)
        if "synthesis" in stage_seconds:
            frames.append(stage_seconds.copy())
            stage_seconds.clear()
    scale = 1e6 / max(block_length / converter.sample_rate / converter.hop_seconds, 1)
    stages = {stage: np.array([frame[stage] * scale for frame in frames], np.float32) for stage in frames[0]}
    return Timings(stages | {"all": np.sum(list(stages.values()), axis=0)}, 1e6 * np.array(block_seconds, np.float32))
