import pytest

from waferfold import InputError
from waferfold.support.tables import read_table


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "t.csv"
    path.write_bytes(text.encode(encoding))
    found = []
    for row in read_table(path, ["name", "group_size", "time"], numeric=["group_size", "time"]):
        with row.located():
            found.append((row.text("name"), row.whole("group_size"), row.number("time")))
    return found


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "name,group_size,time\r\na,1024,3128.5\r\n",
        'name,group_size,time\na,"1,024","3,128.5"',
        "sep=;\nName;Group Size;TIME\na;1.024;3.128,5\n;;\n",
        "name\tgroup-size\ttime\na\t1\u00a0024\t3'128,5\n",
        'Runs, "May\n\n,time,note,name,group_size,\n\n0, 3.1285E3 ,"x,\ny", a ,1024.0,\n# end\n',
    ],
)
def test_the_same_table_however_it_is_saved(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == [("a", 1024, 3128.5)]


@pytest.mark.parametrize(("other", "value"), [("0,5", 3128), ("0.5", 3.128)])
def test_other_numbers_settle_an_ambiguous_one(tmp_path, other, value):
    assert read(tmp_path, f"name;group_size;time\na;1;3.128\nb;1;{other}")[0][2] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;group_size;time\n\na;1;3.128", "line 3: time is '3.128'.*3.128 or 3128.*separator"),
        ("name;group_size;time\na;2,000;3", "line 2: group_size is '2,000'.*2 or 2000"),
        ("name,group_size,time\na,1,3,128", "line 2 has more cells"),
        ("name,group_size,time\na,1.024,3", "line 2: group_size must be a whole number"),
        ("name,group_size,time\na,1,3 ms", "line 2: time must be a number.*'3 ms'"),
        ("name,group_size,time\na,1,1e999", "time must be a number"),
        ("name,group_size,time\na,1", "line 2: time has no value"),
        ('name,group_size,time,note\na,1,2,"x\nb,1,2,y', "line 2 is not CSV"),
        ("name,group_size,time,Time\na,1,2,3", "two columns are time"),
        ("name,group_size\na,1", "no column named time"),
        ("name,group_size,time\n", "no rows"),
    ],
)
def test_what_cannot_be_read_surely_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
