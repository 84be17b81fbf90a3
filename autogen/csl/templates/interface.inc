{# The functions that a user calls. #}
{% set buffers = module.parameters() | selectattr(1, "ne", "i16") | map("first") | list %}
{% set roots = module.parameters() | selectattr(1, "eq", "i16") | map("first") | list %}
{% set scope = request.scope %}
{% macro start(buffers, length, op) %}
{% set more = [length] * calling.is_resized + [op] * keeps_op %}
{% set more = more + [roots[0] ~ " - own_x()"] * (scope.width > 1) + [roots[-1] ~ " - own_y()"] * (scope.height > 1) if calling.cases else more %}
{{ "find" if request.finds_index else "begin" }}({{ (buffers + more) | join(", ") }});
{%- endmacro %}
{% macro count_call() %}
{% if in_kernel and runs_at_once %}
  params.running.* += 1;
{% endif %}
{% endmacro %}
{% macro check_roots() %}
{% for root in roots %}
  @assert({{ root }} >= 0 and {{ root }} < {{ scope.size if scope.is_line else (scope.width, scope.height)[loop.index0] }});
{% endfor %}
{% endmacro %}
const LENGTH: i16 = {{ vector.length }};
{% if has_op %}

// The ops that run_with takes.
{% for op, code in ops.items() %}
const {{ op | upper }}: i16 = {{ code }};
{% endfor %}
{% endif %}

fn run({{ module.parameters() | declared }}) void {
  {{ start(buffers, "LENGTH", request.op | upper) }}
{{ count_call() }}{{ check_roots() }}}
{% if takes_calls %}

fn run_with({{ module.parameters("run_with") | declared }}) void {
{% if calling.padding %}
  if (length < SHORTEST) {
    padded_buffer = buffer;
    padded_length = length;
    copy(buffer, padding, length);
    {{ start(["padding"], "SHORTEST", "op") }}
  } else {
    {{ start(buffers, "length", "op") }}
  }
{% else %}
  {{ start(buffers, "length", "op") }}
{% endif %}
{{ count_call() }}{% if calling.is_resized %}
  @assert(length >= 1 and length <= LENGTH{{ " and (length & 1) == 0" if output_length and vector.packed }});
{% else %}
  @assert(length == LENGTH);
{% endif %}
{% if has_op %}
  @assert({% for op in ops %}op == {{ op | upper }}{{ " or " if not loop.last }}{% endfor %});
{% endif %}
{{ check_roots() }}}
{% endif %}
{% for function in ("run", "run_with")[:1 + takes_calls] if module.may_copy %}

{% if loop.first %}
// This leaves the input alone, by working on a copy in the output. That takes {{ copy_cycles }} cycles (modelled).
{% endif %}
fn {{ function }}_into({{ module.parameters(function ~ "_into") | declared }}) void {
  copy(input, output, {{ "LENGTH" if loop.first else "length" }});
  {{ function }}({{ module.parameters(function ~ "_into")[1:] | map("first") | join(", ") }});
}
{% endfor %}
{% if kind.in_pieces %}

// The element of the buffer at which this PE's piece begins, and how many it has.
fn piece_offset() i16 {
  return piece_start(0);
}

fn piece_length() i16 {
  return piece_start(1) - piece_start(0);
}
{% endif %}
{% if request.finds_index %}

// This PE's number among those that work together, counting row by row.
fn pe_index() i32 {
  return @as(i32, own_y()) * @as(i32, own_width()) + @as(i32, own_x());
}
{% endif %}
