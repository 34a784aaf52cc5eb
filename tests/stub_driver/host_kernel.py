"""Runs the source of `quantize` on the host, compiled as C++ with host_kernel.hpp."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import cupy

from tiletune import _quantize

_LAUNCH = """
template <class V, class... Rest>
const V* x_of(void (*)(u8*, float*, const V*, Rest...));

extern "C" void launch(unsigned blocks, const i64* a) {
  const auto kernel = ENTRY;
  const auto x = reinterpret_cast<decltype(x_of(kernel))>(a[2]);
  run_blocks(blocks, THREADS, [&] { kernel((u8*)a[0], (float*)a[1], x, a[3], a[4], a[5], a[6], a[7]); });
}
"""


def _as_call(statement):
    """Of an `asm` whose operands are numbered in their order."""
    result, *operands = re.findall(r'"=?[fhr]"\((\w+)\)', statement[0])
    return f"{result} = {statement[1].replace('.', '_')}({', '.join(operands)});"


@functools.cache
def _compiled(entry, threads):
    text = re.sub(r'asm\("(\S+) %0, %1(, %2)?;".*', _as_call, _quantize._source()) + _LAUNCH.replace("ENTRY", entry)
    options = ["-std=c++20", "-shared", "-fPIC", "-fvisibility-inlines-hidden", f"-DTHREADS={threads}"]
    checks = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
    with tempfile.TemporaryDirectory() as folder:
        files = ["-include", Path(__file__).with_suffix(".hpp"), "-xc++", "-", "-o", f"{folder}/kernel.so"]
        subprocess.run(["c++", *options, *checks, *files], input=text, text=True, check=True)
        return ctypes.PyDLL(f"{folder}/kernel.so")  # It keeps the GIL, since the kernel's state is global.


class Kernel:
    def __init__(self, real, entry, threads, blocks):
        self._real, self._library, self._blocks = real, _compiled(entry, threads), blocks

    def _launch(self, operands, params, stream):
        if self._real:
            self._real._launch(operands, params, stream)
        arguments = (ctypes.c_int64 * 8)(*(int(value) for _, value in (*operands, *params)))
        cupy.cuda.get_current_stream().enqueue(lambda: self._library.launch(self._blocks, arguments))
