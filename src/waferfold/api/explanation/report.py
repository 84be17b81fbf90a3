"""An explanation in words."""

from waferfold.api.explanation.facts import ExplanationFacts
from waferfold.autogen.analysis.critical_path import GAPS, HOPS, LAUNCH, RAMPS, WAITING, WORDS
from waferfold.support.report import Block, Facts, Report, Table, number, quantity

_MEANINGS = {
    LAUNCH: "a call's start, before any word moves",
    GAPS: "a PE idles between two of its steps",
    HOPS: "a word crosses the links",
    RAMPS: "a word goes down into a PE, and up to a router",
    WORDS: "a stream passes a port, word by word",
    WAITING: "a port or a link is taken by other words, or a PE starts late",
}
_LOSS = (
    "A gain below 0 is a loss. Not every algorithm chooses its steps by their exact time alone, "
    "streams may meet at worse times, and the code's work is rounded up to whole cycles a gap."
)


def explanation_report(why: ExplanationFacts) -> Report:
    blocks: list[Block] = ["No word moves, so it takes no time."]
    if why.cycles:
        blocks = [_parts(why), *_calls(why), Facts(_floor(why)), *why._notes, *_gains(why)]
    return Report(f"why it takes {quantity(why.cycles, 'cycle')} ({why.basis})", blocks)


def _parts(why: ExplanationFacts) -> Table:
    rows = [
        (cause, number(own), f"{own / why.cycles:.0%}", _MEANINGS[cause])
        for cause, own in why.parts.items()
    ]
    return Table(("cause", "cycles", "share", "on the critical path"), rows, "lrrl")


def _calls(why: ExplanationFacts) -> list[Block]:
    rows = [(name, number(own), f"{own / why.cycles:.0%}") for name, own in why.calls.items()]
    return [Table(("call", "cycles", "share"), rows, "lrr")] if rows else []


def _floor(why: ExplanationFacts) -> list[tuple[str, str]]:
    floor = why.floor
    whose = f" for each call of {floor.call}" if floor.call else ""
    rows = [("floor", f"{quantity(floor.cycles, 'cycle')}{whose}, by {floor.bound}: {floor.why}")]
    return [*rows, ("where", floor.where)] if floor.where else rows


def _gains(why: ExplanationFacts) -> list[Block]:
    gains, before, rows = why.sensitivity, why.fresh_cycles, []
    for name in sorted(gains, key=lambda name: -(gains[name] or 0)):
        now, then = (_value(each) for each in (getattr(why.machine, name), why.changes[name]))
        if (gain := gains[name]) is None:
            rows.append((name, f"{now} to {then}", "", "", "the algorithm no longer applies"))
        elif now == then:
            rows.append((name, f"stays {now}", "0", "0%", "it can be no less"))
        else:
            left = quantity(before - gain, "cycle")
            rows.append((name, f"{now} to {then}", number(gain), f"{gain / before:z.0%}", left))
    table = Table(("constant", "change", "gain", "share", "once planned again"), rows, "llrrl")
    afresh = (
        f"Planned again with nothing changed, it takes {quantity(before, 'cycle')}. Each gain is "
        "counted from that."
    )
    has_loss = any((gain or 0) < 0 for gain in gains.values())
    return [afresh if before != why.cycles else "", table, _LOSS if has_loss else ""]


def _value(value: float | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else f"{value:g}"
