"""A stand-in for the SDK's runtime, on which an emitted example and its host script run."""

import random
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
from csl_fabric import Fabric
from csl_reader import Pe
from csl_syntax import require


@dataclass
class HostedPe(Pe):
    """With what the example needs. Its clock runs, but takes no notice of the fabric."""

    size: tuple[int, int] = (0, 0)
    tiles: dict = field(default_factory=dict)
    exports: dict = field(default_factory=dict)
    unblocked: int = 0
    clock: int = 0

    def libraries(self):
        own = {
            "<memcpy/get_params>": {"v_get_params": lambda x: x},
            "<memcpy/memcpy>": {"v_unblock_cmd_stream": self._unblock},
            "<time>": {"v_tsc_size_words": 3, "v_enable_tsc": int, "v_get_timestamp": self._stamp},
        }
        return super().libraries() | {name: SimpleNamespace(**each) for name, each in own.items()}

    def _unblock(self):
        self.unblocked += 1

    def _stamp(self, words):
        self.clock += 1000
        words[:] = [self.clock >> shift & 0xFFFF for shift in (0, 16, 32)]

    def at_set_rectangle(self, width, height):
        self.size = width, height

    def at_set_tile_code(self, x, y, file, params):
        self.tiles[x, y] = file, params

    def at_export_name(self, name, *_):
        self.exports[name] = None

    def at_export_symbol(self, value, name=None):
        self.exports[name or value.__name__.removeprefix("v_")] = value


class Runtime:
    """Stands in for the SDK's runtime. `spoil(buffers)` may change memory after a launch."""

    def __init__(self, files, arch, spoil):
        self.fabric, self.pes, self.spoil = Fabric(arch), {}, spoil
        self.layout = HostedPe(files, self.fabric)
        self.layout.load("layout.csl")
        for y, x in np.ndindex(self.layout.size[::-1]):
            self.pes[x, y] = HostedPe(files, self.fabric, (x, y))
            self.pes[x, y].at_import_module(*self.layout.tiles[x, y])

    load = run = stop = lambda self: None

    def get_id(self, name):
        require(name in self.layout.exports, f"the layout does not export {name}")
        return name

    def _arrays(self, name, x0, y0, width, height, count, data_type, **_):
        arrays = [self.pes[x0 + x, y0 + y].exports[name] for y, x in np.ndindex(height, width)]
        require(all(len(array) == count for array in arrays), f"{name} has another length")
        require(arrays[0].dtype[-2:] == str(data_type), f"{name} has another width")
        return arrays

    def memcpy_h2d(self, name, words, *where, **options):
        arrays = self._arrays(name, *where, **options)
        for array, values in zip(arrays, words.reshape(len(arrays), -1).tolist(), strict=True):
            array[:] = values

    def memcpy_d2h(self, words, name, *where, **options):
        words[:] = [word for array in self._arrays(name, *where, **options) for word in array]

    def launch(self, name, *arguments, **_):
        pes = list(self.pes.values())
        for pe in pes:
            pe.unblocked = 0
            pe.exports[self.get_id(name)](*map(int, arguments))
        self.fabric.run(pes, random.Random(0))
        require(all(pe.unblocked == 1 for pe in pes), "every PE must hand back to the host, once")
        self.spoil([e.get("output", e["buffer"]) for pe in pes if "buffer" in (e := pe.exports)])
