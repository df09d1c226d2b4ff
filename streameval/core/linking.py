"""Has LLVM optimise a kernel together with its parts, and only then.

Numba optimises each part by itself and makes machine code of it, which is never run. It also leaves parts
visible from outside, so that each call must copy seven words for every array, however few are used.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _Kernel(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        super()._optimize_final_module()


class _Part(_Kernel):
    def _optimize_final_module(self) -> None:
        """Kernels link a copy of it. What is left is emptied, so no machine code is made."""
        self._shared_module = self._final_module.clone()
        for shared, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration:
                if own.linkage == binding.Linkage.external:
                    shared.linkage = "linkonce_odr"
                own.linkage = "internal"
        passes, builder = binding.create_new_module_pass_manager(), self._codegen._pass_builder()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, builder)


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    library: type[_Kernel] = _Kernel

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class PartCompiler(KernelCompiler):
    library = _Part
