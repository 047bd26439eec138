"""Eight simulated hours of the whole live engine between two clocks 300 ppm apart.

    python benchmarks/drift.py [--hours 8]

The blocks are long and the rate is low only so that it ends in minutes.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.simulation import SimulatedDevices, measure_max_step


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hours", type=float, default=8)
    hours = parser.parse_args().hours
    for ppm in (-300, 300):
        devices = SimulatedDevices((8000, 8000), (400, 320), drift_ppm=ppm, jitter_seconds=0.001)
        latencies, max_step = [], 0
        devices.run(2)
        for _ in range(round(hours * 360)):
            max_step = max(max_step, measure_max_step(devices.run(10)))
            latencies.append(devices.measure_latency())
        print(
            f"{ppm:+} ppm: the latency varied by {1000 * np.ptp(latencies):.2f} ms, "
            f"with {devices.worker.dropout_count} dropouts; "
            f"the largest step between samples was {max_step:.4f}, and the tone's own is 0.0393"
        )


if __name__ == "__main__":
    main()
