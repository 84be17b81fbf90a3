{# The host's data for a call, and NumPy's result. Only what some call needs is written. #}
{% set collectives = checks | map(attribute="collective") | list %}
{% macro any(key) %}{{ "yes" if checks | selectattr(key, "defined") | list }}{% endmacro %}
{% set has_any_root = checks | selectattr("root", "defined") | selectattr("root", "eq", "any") | list %}
{% set has_index = checks | selectattr("op", "defined") | selectattr("op", "in", ("argmax", "argmin")) | list %}
# Arrays are [y, x, element]. Each type has NumPy's, and the whole numbers that it holds exactly.
# NumPy has no bf16, so that is held as its bits.
TYPES = {
    "f32": (np.float32, 2**24),
    "i32": (np.int32, 2**24),
    "f16": (np.float16, 2048),
    "bf16": (np.uint16, 256),
    "i16": (np.int16, 2**15),
}


def copy_options(dtype):
    is_short = np.dtype(dtype).itemsize == 2
    return {
        "streaming": False,
        "order": MemcpyOrder.ROW_MAJOR,
        "data_type": MemcpyDataType.MEMCPY_16BIT if is_short else MemcpyDataType.MEMCPY_32BIT,
        "nonblock": False,
    }


def put(runner, symbol, place, values):
    """On the host every element takes 32 bits, and a 16-bit one is in the low half."""
    words = values.ravel().view(f"u{values.itemsize}").astype(np.uint32)
    options = copy_options(values.dtype)
    runner.memcpy_h2d(runner.get_id(symbol), words, *place, values.shape[2], **options)


def get(runner, symbol, place, count, dtype):
    words = np.zeros(place[3] * place[2] * count, np.uint32)
    runner.memcpy_d2h(words, runner.get_id(symbol), *place, count, **copy_options(dtype))
    return words.astype(f"u{np.dtype(dtype).itemsize}").view(dtype).reshape(place[3], place[2], -1)


def encoded(call, values):
    if call["dtype"] == "bf16":
        values = values.astype(np.float32).view(np.uint32) >> 16
    return values.astype(TYPES[call["dtype"]][0])


def blocks(call):
    """The PEs of each of these work together."""
    (_, _, width, height), (across, down) = call["place"], call["block"]
    corners = [(x, y) for y in range(0, height, down) for x in range(0, width, across)]
    return [np.s_[y : y + down, x : x + across] for x, y in corners]


def put_arrays(runner, random, call, op{{ ", symbols" if in_kernel }}):
    """Give a call's buffers seeded numbers, and return those by the buffers' names."""
    grid, exact = (call["place"][3], call["place"][2]), TYPES[call["dtype"]][1]
    data = random.randint(-exact, exact, (*grid, call["length"]))
{% if any("op") %}
    pes = call["block"][0] * call["block"][1]
    if op == "sum":  # small whole numbers, and on a large grid few, so that any order is exact
        data = (data % 3 + 1) * (random.random_sample(data.shape) < exact // 5 / pes)
    if op == "prod":
        data = np.where(data < 0, -1, 1) * np.where(random.randint(pes, size=data.shape), 1, 2)
{% endif %}
    given = {"buffer": data}
{% if any("output") %}
    if "output" in call:
        given["output"] = random.randint(-exact, exact, (*grid, call["output"]))
{% endif %}
{% if has_index %}
    if op in ("argmax", "argmin"):  # few values, so that some tie
        given = {"buffer": data % 9 - 4, "index": random.randint(2**24, size=data.shape)}
{% endif %}
{% if has_any_root %}
    if call.get("root") == "any":
        given["root"] = np.zeros((*grid, 2), int)
        for block in blocks(call):
            given["root"][block] = [random.randint(side) for side in call["block"]]
{% endif %}
    for name, values in given.items():
{% if in_kernel %}
        symbol, count = symbols[name]  # an array may be longer than this call needs
        padded = np.pad(values, ((0, 0), (0, 0), (0, count - values.shape[2])))
        put(runner, symbol, call["place"], stored(call, name, padded))
{% else %}
        put(runner, name, call["place"], stored(call, name, values))
{% endif %}
    return given


def stored(call, name, values):
    other = {"index": np.int32, "root": np.int16}.get(name)
    return values.astype(other) if other else encoded(call, values)


def check_arrays(runner, given, call, length, op{{ ", symbols" if in_kernel }}):
    """Compare a call's buffers with NumPy's. What the call must not change is compared too."""
    expected = {name: values.copy() for name, values in given.items()}
    counts = np.ones(given["buffer"].shape, bool)  # False where the result may be anything
    for block in blocks(call):
        own = {name: values[block] for name, values in expected.items()}
{% if any("after") and collectives | length == checks | selectattr("after", "defined") | list | length %}
        counts[block][..., :length] = combine(call, own, length, op)
{% elif any("after") %}
        if "after" in call:
            counts[block][..., :length] = combine(call, own, length, op)
        else:
            move(call, own, length)
{% else %}
        move(call, own, length)
{% endif %}
    for name, values in expected.items():
        wanted = stored(call, name, values)
{% if in_kernel %}
        symbol, count = symbols[name]
        found = get(runner, symbol, call["place"], count, wanted.dtype)[..., : wanted.shape[2]]
{% else %}
        found = get(runner, name, call["place"], wanted.shape[2], wanted.dtype)
{% endif %}
        mask = counts if name in ("buffer", "index") else ...
        np.testing.assert_array_equal(found[mask], wanted[mask], err_msg={{ 'symbol' if in_kernel else 'name' }})
{% if any("after") %}


def combine(call, own, length, op):
    """Change one block's arrays as the call does, and return which elements hold its result."""
    data = own["buffer"][..., :length]
{% if has_index %}
    if op in ("argmax", "argmin"):
        op, index = op[3:], own["index"][..., :length]
        index[:] = np.where(data == getattr(data, op)(axis=(0, 1)), index, 2**24).min(axis=(0, 1))
{% endif %}
    data[:] = getattr(np, op or "sum")(data * holders(call, own, "before", length), axis=(0, 1))
    return holders(call, own, "after", length)


def holders(call, own, when, length):
    """[y, x, element]: whether a PE of a block holds an element, before the call or after it."""
    height, width, _ = own["buffer"].shape
    held = np.full((height, width, length), call[when] == "all")
{% if any("root") %}
    if call[when] == "root":  # a block that is too small to hold the root takes its nearest PE
        x, y = {{ 'own["root"][0, 0] if "root" in own else ' if has_any_root }}call["root"]
        held[min(y, height - 1), min(x, width - 1)] = True
{% endif %}
{% if any("per_word") %}
    if call[when] == "pieces":  # words are shared among the rows, and then within each
        word = np.arange(length) // call["per_word"]
        for y, row in enumerate(np.array_split(np.unique(word), height)):
            for x, piece in enumerate(np.array_split(row, width)):
                held[y, x] = np.isin(word, piece)
{% endif %}
    return held
{% endif %}
{% if checks | rejectattr("after", "defined") | list %}


def move(call, own, length):
    """Change one block's arrays as the call does."""
    data = own["buffer"][..., :length]
    height, width, _ = data.shape
{% if "all-to-all" in collectives %}
    if call["collective"] == "all-to-all":
        messages = data.reshape(height * width, height * width, -1)
        own["output"][:] = messages.swapaxes(0, 1).reshape(data.shape)
{% endif %}
{% if any("offset") %}
    if "offset" in call:
        y, x = sources(call, height, call["offset"][1]), sources(call, width, call["offset"][0])
        exists = np.outer(y >= 0, x >= 0)
        own["output"][exists, :length] = data[np.ix_(y, x)][exists]
{% endif %}
{% if any("senders") %}
    for slot, (east, south) in enumerate(call.get("senders", [])):
        y, x = np.mgrid[south : south + height, east : east + width]
        exists = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        own["output"][exists, slot * length : (slot + 1) * length] = data[y[exists], x[exists]]
{% endif %}
{% if any("moves") %}
    for x, y, to_x, to_y, offset, stride, count, lands in call.get("moves", []):
        own["output"][to_y, to_x, lands : lands + count] = data[y, x, offset::stride][:count]
{% endif %}
{% if any("tile") %}
    if "tile" in call:
        ring = call["radius"]
        cells = data.reshape(height, width, call["tile"][1] + 2 * ring, -1).copy()
        rows = slice(ring, -ring)
        cells[:, 1:, rows, :ring] = cells[:, :-1, rows, -2 * ring : -ring]
        cells[:, :-1, rows, -ring:] = cells[:, 1:, rows, ring : 2 * ring]
        columns = slice(None) if call["corners"] else slice(ring, -ring)
        cells[1:, :, :ring, columns] = cells[:-1, :, -2 * ring : -ring, columns]
        cells[:-1, :, -ring:, columns] = cells[1:, :, ring : 2 * ring, columns]
        data[:] = cells.reshape(data.shape)
{% endif %}
{% if any("offset") %}


def sources(call, pes, offset):
    """The coordinate that a shift brings to each, or -1. A folded line counts 0, 2, ..., 3, 1."""
    order = np.arange(pes)
    if call["folded"]:
        order = np.concatenate([order[::2], order[1::2][::-1]])
    place = np.argsort(order) - offset
    return np.where(call["wrap"] | (place >= 0) & (place < pes), order[place % pes], -1)
{% endif %}
{% endif %}
