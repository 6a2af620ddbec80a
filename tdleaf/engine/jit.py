"""Decorators that compile a function on first use, for the one signature that its annotations give.

One signature matters: Numba otherwise compiles a copy for each literal argument, and a cached recursive
function with two signatures crashes the next process that loads it.

Inside a kernel, a negative index does not count from the end: it is out of bounds.
"""

import contextlib
import inspect
import logging
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin

import numba
from llvmlite.binding import Linkage
from numba.core import caching, cgutils, codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_builtin
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import make_concrete_template
from numba.cpython import slicing

from tdleaf.engine.cache import cache_folder

_log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])

_SCALARS = {int: numba.int64, bool: numba.boolean, None: numba.void}
# Kernels allocate nothing, so they need no reference counting.
_OPTIONS = {"nopython": True, "nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class Kernel(CPUDispatcher):
    _recursion: Any = None  # while it compiles: what the kernel's own name means inside it

    @property
    def _numba_type_(self) -> Any:
        return self._recursion or super()._numba_type_

    def annotated_signature(self) -> Any:
        declared = inspect.signature(self.py_func)
        arguments = [_numba_type(parameter.annotation) for parameter in declared.parameters.values()]
        return _numba_type(declared.return_annotation)(*arguments)

    @global_compiler_lock
    def build(self) -> None:
        """Compiles the kernel, or loads it from the cache. Of several threads, the first does that."""
        if not self.overloads:
            self._recursion = _self_call(self.annotated_signature())
            try:
                with _plain_indices():
                    self.compile(self.annotated_signature())
            finally:
                self._recursion = None
            self.disable_compile()

    def get_call_template(self, args: Any, kws: Any) -> Any:
        self.build()
        return super().get_call_template(args, kws)


@contextlib.contextmanager
def _plain_indices() -> Iterator[None]:
    """Leaves out the test of each index's sign. The caller holds Numba's lock, so no other code is compiled so."""
    usual, slicing.fix_index = slicing.fix_index, lambda builder, index, size: index
    try:
        yield
    finally:
        slicing.fix_index = usual


def _self_call(signature: Any) -> Any:
    """A direct call of the function being compiled. Numba's own recursion goes through a pointer, and types slowly."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        status, result = context.call_conv.call_function(
            builder, builder.function, signature.return_type, signature.args, arguments
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    lower_builtin(emit, *signature.args)(emit)
    return numba.types.Function(make_concrete_template("self_call", emit, [signature]))


def _numba_type(annotation: Any) -> Any:
    return get_args(annotation)[1] if get_origin(annotation) is Annotated else _SCALARS[annotation]


class _Locator(caching._CacheLocator):
    """The folder is named for the source, so copies of the package at any path share it."""

    def __init__(self, source: str) -> None:
        self._py_file = source

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "_Locator":
        return cls(py_file)

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        return cache_folder().name

    def get_disambiguator(self) -> str:
        return "0"


class _Cache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = (_Locator,)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """A damaged file is a miss, and is written anew."""
        try:
            return super().load_overload(signature, context)
        except Exception as error:  # a cut or altered pickle can raise anything
            _log.warning("The compile cache in %s is damaged (%r). Compiling again.", cache_folder(), error)
            self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError as error:
            _log.warning("Cannot write the compile cache in %s: %s.", cache_folder(), error.strerror)


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """Holds a kernel that only compiled code calls. Numba would optimise it and make machine code of it for nothing."""

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")  # else the search outgrows the CPU's instruction cache
        super().add_ir_module(ir_module)

    def _optimize_final_module(self) -> None:
        """The entry point that links this does it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Without machine code there is no place for a Python environment, and kernels use none."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _LinkOnlyCompiler(compiler.Compiler):
    def __init__(self, typing_context: Any, target_context: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing_context, target_context, _LinkOnlyLibrary(target_context.codegen(), "kernel"), *rest)


class _WholeProgramLibrary(codegen.JITCodeLibrary):
    """Holds an entry point with its own copy of all that it calls.

    LLVM may then change how the kernels call each other. It drops Numba's error codes where no error can occur.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _WholeProgramCompiler(compiler.Compiler):
    def __init__(self, typing_context: Any, target_context: Any, _: Any, *rest: Any) -> None:
        library = _WholeProgramLibrary(target_context.codegen(), "entry point")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *rest)


def kernel(function: Function) -> Function:
    """A function that only compiled code calls, and that is never inlined."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": False}  # else it inherits its first caller's
    return cast(Function, Kernel(function, targetoptions=options, pipeline_class=_LinkOnlyCompiler))


def inline(function: Function) -> Function:
    """A small or very busy kernel, which LLVM always inlines."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, Kernel(function, targetoptions=options, pipeline_class=_LinkOnlyCompiler))


def entry_point(function: Function) -> Function:
    """A kernel that Python calls too, after `build_entry_points`. It is cached with all that it calls."""
    compiled = Kernel(function, targetoptions=dict(_OPTIONS), pipeline_class=_WholeProgramCompiler)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def build_entry_points(*modules: ModuleType) -> None:
    for module in modules:
        for member in vars(module).values():
            if isinstance(member, Kernel) and "no_cpython_wrapper" not in member.targetoptions:
                member.build()
