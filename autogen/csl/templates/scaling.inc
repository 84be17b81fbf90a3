{# Scales the edges of the slices from the longest vector to that of the call. #}
{% set shortest = [calling.padding * (1 + vector.packed), vector.length] | min %}
// A vector that is shorter than this would leave some slice empty, so it is padded.
const SHORTEST: i16 = {{ shortest }};
var padding_buffer = @zeros([SHORTEST]{{ dtype }});
var padding: [*]{{ dtype }} = &padding_buffer;
var padded_buffer: [*]{{ dtype }};
var padded_length: i16 = 0;

// The ratio of the call's words to the most that there can be, with {{ SCALE_BITS }} bits of fraction.
var ratio: i32 = 0;
{% if vector.packed %}
var last_edge: i16 = 0;
{% endif %}
{% for prefix in ("", "send_") if prefix ~ "low" in used %}
var {{ prefix }}low: i16 = 0; // the next slice's first element, and its length
var {{ prefix }}size: i16 = 0;
{% endfor %}

inline fn scale_to(length: i16) void {
  const words = @as(i32, {{ "(length + 1) >> 1" if vector.packed else "length" }});
  ratio = ((words << {{ SCALE_BITS }}) + {{ vector.words - 1 }}) / {{ vector.words }};
{% if vector.packed %}
  last_edge = length;
{% endif %}
}

// Every step calls this twice, so it is kept out of line to save memory.
fn scaled(edge: i16) i16 {
{% if vector.packed %}
  const element = @as(i16, (@as(i32, (edge + 1) >> 1) * ratio) >> {{ SCALE_BITS }}) << 1;
  return if (element < last_edge) element else last_edge; // the last word may hold only one
{% else %}
  return @as(i16, (@as(i32, edge) * ratio) >> {{ SCALE_BITS }});
{% endif %}
}
