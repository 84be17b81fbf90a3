from waferfold.support.report import WIDTH, Facts, Report, Table


def test_columns_line_up_and_markup_stays_text():
    table = Table(
        ("name", "cycles", ""), [("[red]:zap:", "1", "a note"), ("b", "1,000", "")], "lrl"
    )
    assert Report("t", [table]).text().split("\n")[2:] == [
        "  name        cycles",
        "  [red]:zap:       1  a note",
        "  b            1,000",
    ]


def test_text_wraps_and_nothing_is_cut_off():
    wrapped = Report("t", [Facts([("key", "word " * 50)])]).text()
    assert (wrapped.count("word"), max(map(len, wrapped.split("\n"))) <= WIDTH) == (50, True)
    path, cells = "x" * 300, ("y" * 90,) * 3
    wide = Report("t", [Facts([("file", f"at {path}")]), Table(cells, [cells], "lll")]).text()
    assert (path in wide, wide.count(cells[0])) == (True, 6)
