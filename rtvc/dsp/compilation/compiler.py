"""The worker process: reads (kernel, signature) requests from standard input and writes their object files.

By default numba optimises every function separately, again inside each of its callers, and emits machine code and two
wrappers for it. Here numba only translates to LLVM IR, and each kernel that Python calls is optimised and emitted once.
"""

import gc
import os
import pickle
import sys
from typing import Any

if __name__ == "__main__":
    gc.disable()  # numba creates many objects and little garbage
    for name in [name for name in os.environ if name.startswith("NUMBA_") and name != "NUMBA_CACHE_DIR"]:
        del os.environ[name]  # they would change the machine code, but not its cache key
    sys.modules["scipy"] = None  # type: ignore[assignment]  # numba and rocket-fft import it if they can, slowly

import llvmlite.binding as llvm
import numba

from rtvc.dsp.compilation.cache import compute_cache_key, remove_unused_files, write_object_file
from rtvc.dsp.compilation.loader import ObjectFile
from rtvc.dsp.compilation.signature import ValueType
from rtvc.dsp.compilation.translation import configure_numba, get_dispatcher
from rtvc.dsp.compilation.wrapper import generate_wrapper
from rtvc.dsp.jit import Kernel


def _get_numba_type(value_type: ValueType) -> Any:
    python_type = value_type.python_type
    if issubclass(python_type, tuple):
        return numba.types.BaseTuple.from_types(list(map(_get_numba_type, value_type.items)), python_type)
    scalar_type = numba.typeof(python_type())
    if value_type.ndim is None:
        return scalar_type
    return numba.types.Array(scalar_type, value_type.ndim, "C" if value_type.is_contiguous else "A")


def _optimize_module(module: Any, machine: Any, symbol: str) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = llvm.Linkage.internal
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = True
    # These double the machine code and the time to emit it, and gain little on vectors of a few hundred elements.
    options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
    pass_builder = llvm.create_pass_builder(machine, options)
    pass_builder.getModulePassManager().run(module, pass_builder)


def _compile_kernel(kernel: Kernel, signature: ValueType) -> ObjectFile:
    dispatcher, argument_types = get_dispatcher(kernel), tuple(map(_get_numba_type, signature.items))
    dispatcher.compile(argument_types)
    result, key = dispatcher.overloads[argument_types], compute_cache_key(kernel.__wrapped__, signature)
    module = llvm.parse_assembly(str(generate_wrapper(result.target_context, result.fndesc, signature, key)))
    for callee_module in result.library.collect_modules({}).values():
        module.link_in(callee_module, preserve=True)
    machine = result.target_context.codegen()._tm
    _optimize_module(module, machine, key)
    external_names = [function.name for function in module.functions if function.is_declaration]
    if runtime_names := [name for name in external_names if name.startswith(("numba_", "NRT_", "_ZN"))]:
        raise TypeError(f"{kernel.__name__} allocates, or otherwise needs numba at run time: {runtime_names}")
    uses_fft = any(name.startswith("rf_") for name in external_names)
    library_paths = [sys.modules["rocket_fft._native"].LIBRARY_PATH] if uses_fft else []
    result_type = result.signature.return_type
    result_dtype = result_type.dtype.name if isinstance(result_type, numba.types.Array) else None
    object_file = ObjectFile(key, machine.emit_object(module), library_paths, result_dtype)
    write_object_file(key, object_file)  # under this process's key, in case the source has changed since the request
    return object_file


def main() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    configure_numba()
    remove_unused_files()
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        pickle.dump(_compile_kernel(*pickle.load(sys.stdin.buffer)), replies)
        replies.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
