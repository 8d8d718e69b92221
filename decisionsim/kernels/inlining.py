"""Compiling a helper no further than its callers need.

numba optimises every function and makes machine code for it. A helper is always inlined, so that
code would never run, and its callers would optimise it all over again.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _ForLinking(JITCodeLibrary):  # type: ignore[misc]
    _final_module: llvm.ModuleRef

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        """Load only the variables in which numba will note each function's environment."""
        whole = self._final_module
        names = [each.name for each in whole.global_variables if "NumbaEnv" in each.name]
        self._loaded = llvm.parse_assembly(
            "".join(f'@"{x}" = common global i8* null\n' for x in names)
        )
        self._final_module = self._loaded
        super()._finalize_final_module()
        self._final_module = whole


class HelperCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _ForLinking(self.state.targetctx.codegen(), "helper")
