{# An argmax or an argmin, as two maxima. #}
{% set length = "call_length" if calling.is_resized else "LENGTH" %}
{% set sized = ", length" if calling.is_resized else "" %}
// The first call finds the best value. For the second, a PE offers the negated index of each element
// that has that value, so the largest offer is the least index.
const NO_OFFER: f32 = -33554432.0;
var offer_buffer = @zeros([LENGTH]f32);
var offers: [*]f32 = &offer_buffer;
var call_index: [*]i32;
var has_value = false;

inline fn find(buffer: [*]f32, index: [*]i32{{ ", length: i16" if calling.is_resized }}) void {
{% if request.op == "argmin" %}
  negate(buffer, {{ length | replace("call_", "") }});
{% endif %}
  copy(buffer, offers, {{ length | replace("call_", "") }});
  begin(buffer{{ sized }});
  call_index = index;
  has_value = false;
}

fn finish() void {
  if (has_value) {
    for (@range(i16, {{ length }})) |each| {
      call_index[each] = @as(i32, -offers[each]);
    }
    callback();
  } else {
    for (@range(i16, {{ length }})) |each| {
      offers[each] = if (offers[each] == call_input[each]) -@as(f32, call_index[each]) else NO_OFFER;
    }
{% if request.op == "argmin" %}
    negate(call_input, {{ length }});
{% endif %}
    begin(offers{{ sized | replace("length", "call_length") }});
    has_value = true;
  }
}
