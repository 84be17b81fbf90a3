{# A PE's coordinates, and what follows from them. #}
{% from "fabric.macros" import within %}
{% set scope = request.scope %}
const position = @import_module("<layout>");

// Its coordinates among the PEs that it works with{{ ", and how many those are each way" if kind.in_pieces or request.finds_index }}.
{% for axis, size, side, pes in (("x", "width", scope.width, grid.width), ("y", "height", scope.height, grid.height)) %}
{% set coordinate = "@as(i16, position.get_%s_coord()) - params.%s0" % (axis, axis) %}
inline fn own_{{ axis }}() i16 {
  return {{ within(coordinate, side, pes) }};
}

{% if kind.in_pieces or request.finds_index %}
inline fn own_{{ size }}() i16 {
  return {{ "if (%s >= %d) %d else " % (coordinate, pes - pes % side, pes % side) if pes % side }}{{ side }};
}

{% endif %}
{% endfor %}
{% if kind.in_pieces %}
// Where this PE's piece begins, or with 1 the next PE's. Words are shared among the rows first.
fn piece_start(later: i32) i16 {
  const row = even_start({{ vector.words }}, own_height(), own_y());
  const words = even_start({{ vector.words }}, own_height(), own_y() + 1) - row;
  return first_element(row + even_start(words, own_width(), own_x() + later));
}

{% endif %}
{% if kind.in_pieces or is_placed %}
// Where one of some even parts begins. The first parts are the larger.
fn even_start(words: i32, parts: i32, index: i32) i32 {
  const spare = words % parts;
  return index * (words / parts) + (if (index < spare) index else spare);
}

inline fn first_element(word: i32) i16 {
{% if vector.ends_in_half_word %}
  return if (2 * word < LENGTH) @as(i16, 2 * word) else LENGTH; // the last word holds only one
{% else %}
  return @as(i16, {{ "2 * word" if vector.packed else "word" }});
{% endif %}
}
{% endif %}
