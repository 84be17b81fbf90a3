{# The functions that start an operation. Each is written only if some role calls it. #}
{% set move = "@mov16" if is_16_bit else "@mov32" %}
{% set sending = "send_" if has_send_thread else "" %}
{% set op = " op: i16," if calling.takes_op else "" %}
{% macro combined(target, first) %}
{% set others = combine | dictsort | rejectattr(0, "in", ("sum", "prod")) | map("last") | unique | list %}
{% set tested = combine | dictsort(reverse=true) | selectattr(0, "in", ("sum", "prod")) | list %}
{% if calling.takes_op %}
{% for name, builtin in tested[:None if others else -1] %}
  {{ "} else " if not loop.first }}if (op == {{ name | upper }}) {
    {{ builtin }}({{ target }}, {{ first }}, src1, ASYNC);
{% endfor %}
  } else {
    {{ others[0] if others else tested[-1][1] }}({{ target }}, {{ first }}, src1, ASYNC);
  }
{%- else %}
  {{ combine.values() | first }}({{ target }}, {{ first }}, src1, ASYNC);
{%- endif %}
{% endmacro %}
{% for name in ("dest", "src0", "src1", "send_dest", "send_src1")[:5 if has_send_thread else 3] %}
const {{ name }} = {{ "params." ~ name if in_kernel else "@get_dsr(dsr_%s, params.%sdsr_id)" % (name[-4:], name[:-4]) }};
{% endfor %}
{% if program.rewritten_colors %}
const router = @import_module("<tile_config>").color_config;
{% endif %}
{% if "send" in used %}

inline fn send(output: fabout_dsd, comptime ending: anytype) void {
  @load_to_dsr({{ sending }}dest, output, ending);
  @load_to_dsr({{ sending }}src1, {{ sending }}slice);
  {{ move }}({{ sending }}dest, {{ sending }}src1, ASYNC);
}
{% endif %}
{% if "send_again" in used %}

// A register still holds the slice.
inline fn send_again(output: fabout_dsd, comptime ending: anytype) void {
  @load_to_dsr({{ sending }}dest, output, ending);
  {{ move }}({{ sending }}dest, {{ sending }}src1, ASYNC);
}
{% endif %}
{% if "receive" in used %}

inline fn receive(input: fabin_dsd, comptime ending: anytype) void {
  @load_to_dsr(dest, slice);
  @load_to_dsr(src1, input, ending);
  {{ move }}(dest, src1, ASYNC);
}
{% endif %}
{% if "combine" in used %}

// Combines what arrives with the slice, in place.
inline fn combine(input: fabin_dsd,{{ op }} comptime ending: anytype) void {
  @load_to_dsr(dest, slice);
  @load_to_dsr(src0, slice);
  @load_to_dsr(src1, input, ending);
{{ combined("dest", "src0") }}
}
{% endif %}
{% if "combine_again" in used %}

// The registers still hold the slice.
inline fn combine_again(input: fabin_dsd,{{ op }} comptime ending: anytype) void {
  @load_to_dsr(src1, input, ending);
{{ combined("dest", "src0") }}
}
{% endif %}
{% if "send_on" in used %}

inline fn send_on(input: fabin_dsd, output: fabout_dsd, comptime ending: anytype) void {
  @load_to_dsr(dest, output, ending);
  @load_to_dsr(src1, input, ASYNC);
  {{ move }}(dest, src1, ASYNC);
}
{% endif %}
{% if "combine_and_send_on" in used %}

// Combines each word with the slice's as it arrives, and sends the result straight on.
inline fn combine_and_send_on(input: fabin_dsd, output: fabout_dsd,{{ op }} comptime ending: anytype) void {
  @load_to_dsr(dest, output, ending);
  @load_to_dsr(src0, slice);
  @load_to_dsr(src1, input, ASYNC);
{{ combined("dest", "src0") }}
}
{% endif %}
{% if "receive_blocks" in used or "send_blocks" in used %}

// The compiler finds registers for an operation on messages by columns.
{% endif %}
{% if "receive_blocks" in used %}
inline fn receive_blocks(input: fabin_dsd, comptime ending: anytype) void {
  {{ move }}(columns_slice, input, ending);
}
{% endif %}
{% if "send_blocks" in used %}
{{ "\n" if "receive_blocks" in used }}inline fn send_blocks(output: fabout_dsd, comptime ending: anytype) void {
  {{ move }}(output, {{ sending }}columns_slice, ending);
}
{% endif %}
{% if fifo_words %}

// The FIFO holds words on their way through. With an id of 0, the compiler finds it registers.
var fifo_buffer = @zeros([{{ fifo_words * (2 if vector.packed else 1) }}]{{ dtype }});
const fifo = @allocate_fifo(fifo_buffer, if (params.fifo_dsr_id == 0) .{} else .{
  .dest = @get_dsr(dsr_dest, params.fifo_dsr_id),
  .src = @get_dsr(dsr_src1, params.fifo_dsr_id),
  .xdsr = @get_xdsr(params.fifo_dsr_id),
});
{% endif %}
{% if "fill_fifo" in used %}

inline fn fill_fifo(input: fabin_dsd, comptime ending: anytype) void {
  @load_to_dsr(src1, input, ending);
  {{ move }}(fifo, src1, ASYNC);
}
{% endif %}
{% if "combine_into_fifo" in used %}

// On WSE-2, an operation's src0 must have the number of its dest, which is here the FIFO's.
const fifo_src0 = if (params.fifo_dsr_id == 0) src0 else @get_dsr(dsr_src0, params.fifo_dsr_id);

inline fn combine_into_fifo(input: fabin_dsd,{{ op }} comptime ending: anytype) void {
  @load_to_dsr(src1, input, ending);
  if (params.fifo_dsr_id == 0) {
{{ combined("fifo", "slice") | indent(2, true) }}
  } else {
    @load_to_dsr(fifo_src0, slice);
{{ combined("fifo", "fifo_src0") | indent(2, true) }}
  }
}
{% endif %}
{% if "drain_fifo" in used %}

inline fn drain_fifo(output: fabout_dsd, comptime ending: anytype) void {
  @load_to_dsr({{ sending }}dest, output, ending);
  {{ move }}({{ sending }}dest, fifo, ASYNC);
}
{% endif %}
{% if "as_command" in used %}

// A command is a control wavelet, which moves the switches that it passes. No PE sees it.
const control = @import_module("<control>");
{% for name, opcode in (("advance", "SWITCH_ADV"), ("reset", "SWITCH_RST")) if name in used %}
var {{ name }}_word = [1]u32{ control.encode_single_payload(control.opcode.{{ opcode }}, true, {}, 0) };
const {{ name }} = @get_dsd(mem1d_dsd, .{ .base_address = &{{ name }}_word, .extent = 1 });
{% endfor %}
{% for prefix in ("", "send_") if prefix ~ "command" in used %}

inline fn {{ prefix }}command(output: fabout_dsd, word: mem1d_dsd, comptime ending: anytype) void {
  @load_to_dsr({{ prefix }}dest, output, ending);
  @load_to_dsr({{ prefix }}src1, word);
  @mov32({{ prefix }}dest, {{ prefix }}src1, ASYNC);
}
{% endfor %}
{% endif %}
{% if not kind.moves %}

fn copy(source: [*]{{ dtype }}, target: [*]{{ dtype }}, length: i16) void {
  @load_to_dsr(dest, at(elements(length), target, 0));
  @load_to_dsr(src1, at(elements(length), source, 0));
  {{ move }}(dest, src1);
}
{% endif %}
{% if "min" in ops or "argmin" in ops %}

// The SDK has no min, so it is the max of the negated elements.
fn negate(buffer: [*]{{ dtype }}, length: i16) void {
  const whole = at(elements(length), buffer, 0);
  @load_to_dsr(dest, whole);
  @load_to_dsr(src1, whole);
  {{ "@fnegh" if is_16_bit else "@fnegs" }}(dest, src1);
}
{% endif %}
