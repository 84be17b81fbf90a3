"""A stand-in for the SDK's compiler and runtime, on which a program and its host script run."""

import sys
from types import SimpleNamespace

import numpy as np

from csl.fabric import RAMP, Fabric, Wavelet
from csl.pe import Pe
from csl.prices import DISPATCH
from csl.syntax import require
from csl.values import Value, bits_in

_ROW_MAJOR, _COL_MAJOR = "C", "F"


class Runtime:
    """Stands in for `SdkRuntime`. `after_launch(pes)` may check the PEs, or spoil their memory.

    `timing` is the cycles of a hop and of a ramp, and `params` are those of the layout. Without
    `timing`, the `seed` decides who stalls. `launches` has each one's function and cycles,
    in which the code of an example of ours is free, unless it times itself.
    """

    def __init__(
        self, files, arch, timing=None, after_launch=None, top="layout.csl", params=None, seed=0
    ):
        self.fabric, self.pes, self.after_launch = Fabric(arch, timing, seed), {}, after_launch
        self.launches = []
        self.layout = Pe(files, self.fabric)
        self.layout.load(top, **{k: Value(v, "comptime_int") for k, v in (params or {}).items()})
        for place, code in self.layout.tiles.items():
            require(code, f"PE {place} has no code")
            self.pes[place] = Pe(files, self.fabric, place)
            self.pes[place].builtins.at_import_module(*code)

    load = stop = lambda self: None

    def run(self):
        self.fabric.run(list(self.pes.values()))

    def get_id(self, name):
        require(name in self.layout.exports, f"the layout does not export {name}")
        return name

    def launch(self, name, *arguments, **_):
        began = self.fabric.now
        for pe in self.pes.values():
            pe.unblocked, function = 0, pe.exports[self.get_id(name)]
            is_free = name in ("run_once", "run_with", "run_stages")
            pe.language.unpriced = function.data.module if is_free else None
            values = (Value(int(each), "i16", False) for each in arguments)
            pe.start_task(function, *values)
        self.run()
        pes = list(self.pes.values())
        require(all(pe.unblocked == 1 for pe in pes), "every PE must hand back to the host, once")
        ended = max(pe.endings[-1][0] for pe in pes)
        self.launches.append((name, ended - began - DISPATCH))
        if self.after_launch:
            self.after_launch(pes)

    def call(self, name, arguments, **_):
        self.launch(name, *arguments)

    def _arrays(self, name, places, count, data_type):
        arrays = [self.pes[place].exports[name].data.array for place in places]
        require(all(len(array) == count for array in arrays), f"{name} has another length")
        require(bits_in(arrays[0].dtype) == data_type, f"{name} has another width")
        return arrays

    def memcpy_h2d(self, target, words, *where, data_type, streaming=False, order=_ROW_MAJOR, **_):
        places, rows = _by_pe(words, *where, order)
        rows = rows.reshape(len(places), -1).tolist()
        if streaming:
            for place, row in zip(places, rows, strict=True):
                for word in row:
                    self.fabric.put((*place, target, None), Wavelet(word))
            self.run()
            return
        for array, row in zip(
            self._arrays(target, places, where[-1], data_type), rows, strict=True
        ):
            array[:] = [word % 2**data_type for word in row]

    def memcpy_d2h(self, words, source, *where, data_type, streaming=False, order=_ROW_MAJOR, **_):
        places, rows = _by_pe(words, *where, order)
        if streaming:
            sent = (self.fabric.buffers[*place, source, RAMP] for place in places)
            found = [[wavelet.word for _, wavelet in each] for each in sent]
        else:
            found = self._arrays(source, places, where[-1], data_type)
        require(np.size(found) == rows.size, "the host waits for words that never come")
        rows[:] = np.reshape(found, rows.shape)


def _by_pe(words, x0, y0, width, height, count, order):
    """The PEs of a copy, row by row, and a view of the host's words as [y, x, word]."""
    places = [(x0 + x, y0 + y) for y, x in np.ndindex(height, width)]
    return places, words.view(np.uint32).reshape(-1).reshape((height, width, count), order=order)


def install(monkeypatch, runtime):
    """Let a host script import the SDK. `runtime()` makes what it then talks to."""
    bindings = SimpleNamespace(
        SdkRuntime=lambda *_, **__: runtime(),
        MemcpyDataType=SimpleNamespace(MEMCPY_16BIT=16, MEMCPY_32BIT=32),
        MemcpyOrder=SimpleNamespace(ROW_MAJOR=_ROW_MAJOR, COL_MAJOR=_COL_MAJOR),
    )
    utilities = SimpleNamespace(
        input_array_to_u32=lambda values, *_: values.view(np.uint16).astype(np.uint32),
        memcpy_view=lambda words, dtype: words.astype(np.uint16).view(dtype),
    )
    monkeypatch.setitem(sys.modules, "cerebras.sdk.runtime.sdkruntimepybind", bindings)
    monkeypatch.setitem(sys.modules, "cerebras.sdk.sdk_utils", utilities)
