"""How Numba compiles and caches this package's kernels.

Numba's `register_jitable` optimizes each function together with all that it calls, and generates
machine code for it, so a helper four calls deep is compiled five times. `jit_helper` only
translates it to LLVM's IR, which is compiled once, as a part of the kernel that links it.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import compiler, event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from longrnn.atomic_io import compute_digest
from longrnn.core import batch_plan, sequences
from longrnn.engines.fused.simd import SIMD_WIDTH
from longrnn.errors import InputError
from longrnn.logs import logger


class _HelperLibrary(JITCodeLibrary):
    """LLVM's IR for a kernel to link, which gets no module passes and no machine code here."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _translate_helper(function: Any, argument_types: tuple[Any, ...], is_inlined: bool) -> Any:
    """Return Numba's `CompileResult` of `function`, with its IR in a `_HelperLibrary`."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
    contexts = cpu_target.typing_context, cpu_target.target_context
    library = _HelperLibrary(cpu_target.target_context.codegen(), function.__qualname__)
    return compiler.compile_extra(*contexts, function, argument_types, None, flags, {}, library)


def jit_helper[F: Callable[..., Any]](function: F, is_inlined: bool = False) -> F:
    """Let compiled code call `function`, with positional arguments.

    It may neither allocate nor raise, so it counts no references and checks no divisor.
    """

    class CallTemplate(AbstractTemplate):
        key = function

        def generic(self, argument_types: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            argument_types = tuple(map(types.unliteral, argument_types))
            return _translate_helper(function, argument_types, is_inlined).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        helper = _translate_helper(function, signature.args, is_inlined)
        context.add_linking_libs([helper.library])
        return context.call_internal_no_propagate(builder, helper.fndesc, signature, values)[1]

    infer_global(function, types.Function(CallTemplate))
    return function


# For a loop's body that has several callers: a call would cost more than its work.
jit_inline_helper = partial(jit_helper, is_inlined=True)


@intrinsic
def prevent_inlining(_: Any) -> Any:
    """Keep the calling helper a function of its own, with its own allocation of registers."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.none(), generate_code


class _KernelCache(FunctionCache):
    """Numba's cache, in which a file that cannot be read or written is only a cache miss."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba adds a pickle of the closure, which differs from process to process if that holds
        # a function. The file's name already identifies the build.
        return signature

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import all its compiler's registries. Machine code needs only this.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise any type
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, result)


class _CompileListener(event.Listener):
    """Logs a compilation, and changes two process-wide settings while it lasts.

    LLVM unrolls no loop of unknown length: the kernels' loops are short, so unrolling slows both
    the compiler and its code. And Python's garbage collector, which would find little, is paused.
    """

    def __init__(self, description: str) -> None:
        self._description = description
        self._depth = 0  # Numba's own functions, such as `min`, are nested compilations
        self._was_collecting = False

    def on_start(self, event: Any) -> None:
        if not self._depth:
            logger.warning("Compiling the %s, once for this machine ...", self._description)
            llvm.set_option("longrnn", "-unroll-runtime=false")
            self._was_collecting = gc.isenabled()
            gc.disable()
        self._depth += 1

    def on_end(self, event: Any) -> None:
        self._depth -= 1
        if not self._depth:
            llvm.set_option("longrnn", "-unroll-runtime=true")
            if self._was_collecting:
                gc.enable()


@cache
def _compute_build_digest() -> str:
    """Return a digest of what shapes the machine code: sources, compiler and processor."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    paths += [Path(str(module.__file__)) for module in (batch_plan, sequences)]
    target = cpu_target.target_context.codegen().magic_tuple(), SIMD_WIDTH, numba.__version__
    return compute_digest([repr(target).encode(), *(path.read_bytes() for path in paths)])


def compile_kernel(
    function: Callable[..., Any], example_arguments: tuple[Any, ...], description: str
) -> Any:
    """Return `function` compiled for the types of `example_arguments`, from the cache if present.

    `description` names the kernel in the log, and tells closures of one function apart. Numba
    caches beside the source or, where that is read-only, in the user's cache directory.
    Raises InputError if Numba's compiler is switched off.
    """
    if numba.config.DISABLE_JIT:
        raise InputError(
            "NUMBA_DISABLE_JIT is set, but longrnn's kernels use vector instructions that exist "
            "only in compiled code; unset NUMBA_DISABLE_JIT"
        )
    # Numba names cache files and symbols after the function, watches only the file that defines
    # it, and takes no lock on an index. With this name, no two builds share an index or a symbol.
    digest = compute_digest([description.encode(), _compute_build_digest().encode()])
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    kernel = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # no directory can be written: compile at each start
        kernel._cache = _KernelCache(function)
    with event.install_listener("numba:compile", _CompileListener(description)):
        kernel.compile(tuple(numba.typeof(argument) for argument in example_arguments))
    kernel.disable_compile()
    return kernel
