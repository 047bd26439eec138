"""numba, reduced to a translator from Python to unoptimised LLVM IR."""

import functools
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import (
    analysis,
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    ir,
    lowering,
    registry,
    typed_passes,
    untyped_passes,
)
from numba.core.datamodel import models
from numba.core.runtime.context import NRTContext
from numba.extending import typeof_impl

from rtvc.dsp.compilation.indexing import install_indexing
from rtvc.dsp.compilation.operations import BUILTIN_REPLACEMENTS, install_operations
from rtvc.dsp.jit import Intrinsic, Kernel

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},  # not nnan or ninf: kernels test for both
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


class _UnoptimizedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Holds one function's IR and the list of its callees."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(str(module)))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def collect_modules(self, modules: dict[Any, Any]) -> dict[Any, Any]:
        modules[self] = self._final_module
        for library in self._linking_libraries:
            if isinstance(library, _UnoptimizedLibrary) and library not in modules:
                library.collect_modules(modules)
        return modules


class _SsaLowering(lowering.Lower):  # type: ignore[misc]
    """Emits values where numba would emit stack slots for LLVM to remove."""

    def lower_expr(self, result_type: Any, expression: Any) -> Any:
        if expression.op not in ("getiter", "iternext", "pair_first", "pair_second"):
            return super().lower_expr(result_type, expression)
        builder, value_type = self.builder, self.typeof(expression.value.name)
        value, result = self.loadvar(expression.value.name), self.context.get_value_type(result_type)(None)
        if expression.op.startswith("pair"):
            index = int(expression.op == "pair_second")
            item_type = value_type.second_type if index else value_type.first_type
            return self.context.cast(builder, builder.extract_value(value, index), item_type, result_type)
        if value_type == numba.types.range_state64_type:
            start, stop, step = cgutils.unpack_tuple(builder, value, 3)
            fields = [cgutils.alloca_once_value(builder, start), stop, step]
        elif value_type == numba.types.range_iter64_type and expression.op == "iternext":
            counter, stop, step = cgutils.unpack_tuple(builder, value, 3)
            builder.store(builder.add(current := builder.load(counter), step, flags=["nsw"]), counter)
            comparisons = (builder.icmp_signed(operator, current, stop) for operator in "<>")
            fields = [current, builder.select(builder.icmp_signed(">", step, step.type(0)), *comparisons)]
        else:
            return super().lower_expr(result_type, expression)
        for index, field in enumerate(fields):
            result = builder.insert_value(result, field, index)
        return result

    def _find_singly_assigned_variable(self) -> None:
        """Keep out of stack slots every variable whose one assignment precedes and dominates its uses."""
        dominators = analysis.compute_cfg_from_blocks(self.blocks).dominators()
        assignment_labels: dict[str, list[int]] = {}
        for label, block in self.blocks.items():
            for assignment in block.find_insts(ir.Assign):
                assignment_labels.setdefault(assignment.target.name, []).append(label)
        names = {name for name, labels in assignment_labels.items() if len(labels) == 1}
        for label, used_names in analysis.compute_use_defs(self.blocks).usemap.items():
            earlier_labels = {dominator for dominator in dominators.get(label, ()) if dominator < label}
            names -= {name for name in used_names & names if assignment_labels[name][0] not in earlier_labels}
        self._singly_assigned_vars, self._blk_local_varmap = names, dict[str, Any]()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _SsaLoweringPass(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "ssa_lowering", _SsaLowering


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """numba's passes, less those for closures, exceptions, literals and array expressions."""

    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("kernel")
        manager._ENFORCING = False  # it would repeat the liveness analysis after each pass
        for compiler_pass in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.AnnotateTypes,
            _SsaLoweringPass,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(compiler_pass)
        manager.finalize()
        return [manager]


class _Dispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, argument_types: Any, keyword_types: Any) -> Any:
        """Compile once for all values of a constant argument."""
        return super().get_call_template(tuple(map(numba.types.unliteral, argument_types)), keyword_types)


@functools.cache
def get_dispatcher(kernel: Kernel) -> Any:
    source = kernel.__wrapped__
    namespace = BUILTIN_REPLACEMENTS | source.__globals__
    return _Dispatcher(
        FunctionType(source.__code__, namespace, None, source.__defaults__),
        targetoptions=_OPTIONS,
        pipeline_class=_Pipeline,
    )


@functools.cache
def _get_intrinsic_type(intrinsic: Intrinsic) -> Any:
    definition, typing_context = intrinsic.__wrapped__(), registry.cpu_target.typing_context
    typing_context.refresh()
    return typing_context.resolve_value_type(definition)


def _cache_call_types() -> None:
    """numba tries an operator's dozens of typing templates again at each use."""
    resolve, results = numba.types.Function.get_call_type, {}

    def get_call_type(function: Any, context: Any, argument_types: Any, keyword_types: Any) -> Any:
        if (key := (function, *argument_types, *dict(keyword_types).items())) not in results:
            results[key] = resolve(function, context, argument_types, keyword_types)
        return results[key]

    numba.types.Function.get_call_type = get_call_type


def configure_numba() -> None:
    """These changes are global, so only a worker process may make them."""
    context = registry.cpu_target.target_context
    context.refresh()
    context.codegen()._library_class = _UnoptimizedLibrary
    context.codegen().set_env = lambda *_: None
    NRTContext.incref = NRTContext.decref = lambda *_: None  # kernels allocate nothing
    _cache_call_types()
    for model in (models.StructModel, models.UniTupleModel):  # pass tuples and arrays whole, not as their fields
        model.get_argument_type = model.get_return_type = lambda self: self.get_value_type()
        model.as_argument = model.from_argument = model.as_return = model.from_return = lambda self, _, value: value
    install_indexing()
    install_operations(context.typing_context)
    typeof_impl.register(Kernel, lambda kernel, _: numba.types.Dispatcher(get_dispatcher(kernel)))
    typeof_impl.register(Intrinsic, lambda intrinsic, _: _get_intrinsic_type(intrinsic))
