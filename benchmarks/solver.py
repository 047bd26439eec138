"""Time the GPU solvers beside one CPU core, and check that they agree. Runs from a checkout:

    python benchmarks/solver.py

It needs only numpy, numba, platformdirs, torch and triton. The dictionaries are smooth random walks. Every time
includes the transfers to and from host memory. Each part prepares in a process of its own, so that a failure is
contained; the parts are then timed one after another. To check the script without a GPU:

    export TRITON_INTERPRET=1
    python benchmarks/solver.py --device cpu --exemplars 500 --streams 2 --dense-size 100 2 --seconds 0
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import argparse
import multiprocessing
import pickle
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rtvc.exemplar.dense_solver import DenseSolver
from rtvc.exemplar.dictionary import build_dictionary
from rtvc.exemplar.pruned_solver import PrunedSolver
from rtvc.exemplar.solver import SolverSettings

WIDTH, DENSE_WIDTH = 256, 450  # an any-speaker voice's features; the papers' 9 frames of 50 mel bands
DENSE_HOP_MS, DENSE_BATCH_SIZE = 5, 64
PACED_INTERVAL_SECONDS = 0.01  # a live stream's hop, during which caches cool and clocks fall
PREPARATION_TIMEOUT_SECONDS, MEASUREMENT_TIMEOUT_SECONDS = 120, 30
PRUNED = SolverSettings()


def generate_frames(count, width, seed):
    walk = np.random.default_rng(seed).random((count + 8, width // 2), np.float32) - np.float32(0.5)
    np.cumsum(walk, axis=0, out=walk)
    content = (walk[8:] - walk[:-8]) * np.sqrt(12 / np.arange(1, width // 2 + 1, dtype=np.float32))
    frames = np.hstack([content, -content])
    return np.maximum(frames, 0, out=frames)


def create_dictionary(count, width=WIDTH):
    return build_dictionary(generate_frames(count, width, seed=0), np.ones(count, bool), length=1)


def time_calls(function, seconds, interval_seconds=0):
    """Return the milliseconds of function(0), function(1), ... over `seconds`, after one call to warm up."""
    function(0)
    times, deadline = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        if interval_seconds:
            time.sleep(interval_seconds)
        start = time.perf_counter()
        function(len(times))
        times.append(time.perf_counter() - start)
    return 1000 * np.array(times)


def format_times(times):
    return "p50 {:.3f} ms, p99 {:.3f} ms".format(*np.percentile(times, [50, 99]))


def time_one_stream(solve, seconds, *, paced):
    windows = generate_frames(1000, WIDTH, seed=1)[:, None]
    text = format_times(time_calls(lambda i: solve(windows[i % 1000]), seconds))
    if paced:
        times = time_calls(lambda i: solve(windows[i % 1000]), 2 * seconds, PACED_INTERVAL_SECONDS)
        text += f"; paced: {format_times(times)}"
    return text


def measure_cpu(dictionaries, args):
    """Print one core's times, and return its results and frame rates by (solver kind, exemplar count)."""
    references = {}
    for count, dictionary in dictionaries.items():
        solver, windows = PrunedSolver(dictionary, PRUNED), generate_frames(args.streams, WIDTH, seed=1)
        states, results = [], []
        for window in windows:
            states.append([solver.state.top_rows.copy(), solver.state.top_activations.copy()])
            results.append(solver.solve(window[None]).reconstructions[0])
        times = time_calls(lambda _, solver=solver, windows=windows: solver.solve(windows), args.seconds)
        frame_rate = 1000 * len(windows) / np.median(times)
        references["pruned", count] = windows, np.array(states), np.array(results), frame_rate
        one_stream = time_one_stream(solver.solve, args.seconds, paced=True)
        print(f"  pruned {count:>9,}: {frame_rate:,.0f} frames/s in long calls; 1 stream: {one_stream}")
    count, iterations = args.dense_size
    solver = DenseSolver(create_dictionary(count, DENSE_WIDTH), SolverSettings("dense", iterations=iterations))
    window, start = generate_frames(1, DENSE_WIDTH, seed=1), time.perf_counter()
    references["dense", count] = solver.solve(window).weights
    print(f"  dense  {count:>9,}: {1000 * (time.perf_counter() - start):.1f} ms a frame")
    return references


# A part is a generator. It prepares, receives the CPU's references from its first yield, then yields lines of results.


def measure_pruned(args, load_dictionary, backend, try_transfers=False, **launch_options):
    from rtvc.exemplar import torch_solver, triton_solver
    from rtvc.exemplar.device_solver import DeviceSolver
    from rtvc.exemplar.device_step import TransferOptions

    step_class = triton_solver.TritonPrunedStep if backend == "triton" else torch_solver.TorchPrunedStep
    variants = {"": {}}
    if try_transfers:
        variants = {
            ", zero-copy both ways": {"options": TransferOptions(zero_copy_inputs=True, zero_copy_outputs=True)},
            ", explicit copies": {"options": TransferOptions()},
            ", no graph": {"options": TransferOptions(use_graph=False, zero_copy_outputs=True)},
        }
    steps = {}
    for count in args.exemplars[-1:] if try_transfers else args.exemplars:
        for label, options in variants.items():
            for batch_size in (1, args.streams):
                options = options | launch_options | {"device": args.device, "batch_size": batch_size}
                steps[count, label, batch_size] = step_class(load_dictionary(count), PRUNED, **options)
    references = yield
    for (count, label, batch_size), step in steps.items():
        windows, states, expected, cpu_frame_rate = references["pruned", count]
        if batch_size == 1:
            solver = DeviceSolver(step)
            state, paced = solver.create_state(), backend == "triton" and not (launch_options or try_transfers)
            times = time_one_stream(lambda x, s=solver, state=state: s.solve(x, state), args.seconds, paced=paced)
            yield f"{count:>9,}, 1 stream{label}: {times}"
            continue
        step.windows[:], step.states[:] = windows, states
        step.run(batch_size)
        errors = np.linalg.norm(step.activations.reconstructions - expected, axis=1) / np.linalg.norm(expected, axis=1)
        inputs = generate_frames(16 * batch_size, WIDTH, seed=2).reshape(batch_size, 16, WIDTH).swapaxes(0, 1).copy()

        def run_batch(index, step=step, inputs=inputs):
            step.windows[:], step.states[:] = inputs[index % 16], step.next_states
            step.run(len(step.windows))

        times = time_calls(run_batch, args.seconds)
        yield (
            f"{count:>9,}, {batch_size} streams{label}: {format_times(times)}, "
            f"{1000 * batch_size / times.mean() / cpu_frame_rate:.1f} times one core; "
            f"{(errors < 1e-4).sum()} of {batch_size} frames within 1e-4 of numba (worst {errors.max():.1e})"
        )


def measure_dense(args, load_dictionary, backend, **launch_options):
    from rtvc.exemplar import torch_solver, triton_solver
    from rtvc.exemplar.device_solver import DeviceSolver

    step_class = triton_solver.TritonDenseStep if backend == "triton" else torch_solver.TorchDenseStep
    (count, iterations), windows = args.dense_size, generate_frames(DENSE_BATCH_SIZE, DENSE_WIDTH, seed=1)
    dictionary, settings = create_dictionary(count, DENSE_WIDTH), SolverSettings("dense", iterations=iterations)
    step = step_class(dictionary, settings, device=args.device, batch_size=DENSE_BATCH_SIZE, **launch_options)
    solver = DeviceSolver(step)
    expected, state = (yield)["dense", count], solver.create_state()
    error = np.linalg.norm(solver.solve(windows[:1], state).weights - expected) / np.linalg.norm(expected)
    single, batched = (
        time_calls(lambda _, n=frame_count: solver.solve(windows[:n], state), args.seconds)
        for frame_count in (1, DENSE_BATCH_SIZE)
    )
    yield (
        f"1 frame: {format_times(single)} (RTF {single.mean() / DENSE_HOP_MS:.2f}); "
        f"{DENSE_BATCH_SIZE} frames: RTF {batched.mean() / DENSE_BATCH_SIZE / DENSE_HOP_MS:.3f}; "
        f"error against numpy {error:.1e}"
    )


def measure_voice_change(args, load_dictionary):
    from rtvc.exemplar.device_solver import DeviceSolver, create_device_step

    def load_solver():
        return DeviceSolver(create_device_step(dictionary, PRUNED, device=args.device))

    dictionary, windows = load_dictionary(args.exemplars[0]), generate_frames(2, WIDTH, seed=1)
    playing = load_solver()
    yield
    expected, times, mismatch_count = playing.solve(windows, playing.create_state()).weights, [], 0
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(time_calls, lambda _: load_solver(), 4 * args.seconds)
        while not times or not loading.done():
            start = time.perf_counter()
            mismatch_count += not np.array_equal(playing.solve(windows, playing.create_state()).weights, expected)
            times.append(1000 * (time.perf_counter() - start))
            time.sleep(0.001)
    yield f"{len(loading.result())} loads, {format_times(loading.result())}"
    yield f"meanwhile, 2 steps: {format_times(times)}, max {max(times):.2f} ms; {mismatch_count} of {len(times)} wrong"


PARTS = {
    "pruned, Triton": (measure_pruned, {"backend": "triton"}),
    "pruned, Triton, 4 warps": (measure_pruned, {"backend": "triton", "warp_count": 4}),
    "pruned, Triton, 16 warps": (measure_pruned, {"backend": "triton", "warp_count": 16}),
    "pruned, Triton, 128 registers": (measure_pruned, {"backend": "triton", "max_registers": 128}),
    "pruned, Triton, other transfers": (measure_pruned, {"backend": "triton", "try_transfers": True}),
    "pruned, torch": (measure_pruned, {"backend": "torch"}),
    "dense, Triton": (measure_dense, {"backend": "triton"}),
    "dense, Triton, 1 concurrent frame": (measure_dense, {"backend": "triton", "concurrent_frames": 1}),
    "dense, Triton, half tiles": (measure_dense, {"backend": "triton", "tile_size": 8192, "warp_count": 4}),
    "dense, torch": (measure_dense, {"backend": "torch"}),
    "voice change": (measure_voice_change, {}),
}


def save_dictionary(dictionary, path):
    """Pickle with the arrays in separate files, which the parts map into memory. The header appears last."""
    buffers = []
    header = pickle.dumps(dictionary, protocol=5, buffer_callback=buffers.append)
    for index, buffer in enumerate(buffers):
        path.with_suffix(f".{index}.bin").write_bytes(buffer.raw())
    path.with_suffix(".part").write_bytes(header)
    path.with_suffix(".part").rename(path)


def run_part(name, args, directory, connection):
    def load_dictionary(count):
        while not (path := directory / str(count)).exists():
            time.sleep(0.05)
        buffers = [np.memmap(file, mode="c") for file in sorted(directory.glob(f"{count}.*.bin"))]
        return pickle.loads(path.read_bytes(), buffers=buffers)

    try:
        import torch

        function, options = PARTS[name]
        next(part := function(args, load_dictionary, **options))
        connection.send(torch.cuda.get_device_name() if args.device == "cuda" else args.device)
        connection.send(part.send(connection.recv()))
        for line in part:
            connection.send(line)
    except Exception:
        print(f"{name} FAILED:\n{traceback.format_exc()}", flush=True)
        os._exit(1)
    os._exit(0)


def receive_message(connection, deadline):
    """Return None if the part has ended or timed out."""
    try:
        return connection.recv() if connection.poll(max(deadline - time.monotonic(), 0)) else None
    except EOFError:
        return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--exemplars", type=int, nargs="+", default=[30_000, 200_000, 1_000_000])
    parser.add_argument("--streams", type=int, default=256)
    parser.add_argument("--dense-size", type=int, nargs=2, default=[3000, 500], metavar=("EXEMPLARS", "ITERATIONS"))
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help="; ".join(PARTS))
    args, start, context = parser.parse_args(), time.monotonic(), multiprocessing.get_context("spawn")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as directory:
        workers, dictionaries, failure_count = {}, {}, 0
        for name in args.parts:
            connection, child_connection = context.Pipe()
            process = context.Process(
                target=run_part, args=(name, args, Path(directory), child_connection), daemon=True
            )
            process.start()
            child_connection.close()
            workers[name] = process, connection
        with ThreadPoolExecutor(1) as pool:  # numba compiles while the large dictionaries are built
            pool.submit(PrunedSolver(create_dictionary(100), PRUNED).solve, generate_frames(1, WIDTH, seed=1))
            for count in args.exemplars:
                dictionaries[count] = create_dictionary(count)
                save_dictionary(dictionaries[count], Path(directory, str(count)))
        print(f"dictionaries built after {time.monotonic() - start:.0f} s")
        deadline = time.monotonic() + PREPARATION_TIMEOUT_SECONDS
        devices = {name: receive_message(connection, deadline) for name, (_, connection) in workers.items()}
        print(f"parts prepared after {time.monotonic() - start:.0f} s\none CPU core")
        references = measure_cpu(dictionaries, args)
        for name, (process, connection) in workers.items():
            print(f"{name} ({devices[name] or 'FAILED to prepare'})")
            if devices[name]:
                connection.send(references)
                while line := receive_message(connection, time.monotonic() + MEASUREMENT_TIMEOUT_SECONDS):
                    print(f"  {line}")
                process.join(5)
            if process.exitcode != 0:
                failure_count += 1
                print("  FAILED:", "timed out" if process.exitcode is None else f"exit status {process.exitcode}")
            process.kill()
    print("bars: 1 stream on 1,000,000 exemplars <= 0.1 ms; 256 streams >= 50 times one core; dense RTF < 1; 0 wrong")
    print(f"{failure_count} parts failed; {time.monotonic() - start:.0f} s in all")
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
