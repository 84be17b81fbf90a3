import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from waferfold import InputError
from waferfold.support.documents import read_json, read_toml
from waferfold.support.files import read_text
from waferfold.support.outputs import check_output, write_folder, write_whole

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "plan.json"
    path.write_text("old")
    return path


@pytest.mark.parametrize(("content", "saved"), [("4×4\n", b"4\xc3\x974\n"), (b"\0\xff", b"\0\xff")])
def test_a_write_replaces_the_file_and_leaves_no_draft(old, content, saved):
    write_whole(old, content)
    assert (old.read_bytes(), list(old.parent.iterdir())) == (saved, [old])


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
@pytest.mark.parametrize("name", ["plan.json", "new.json"])
def test_a_write_that_stops_halfway_changes_nothing(old, monkeypatch, name, failure, raised):
    def half(path, content):
        with path.open("wb") as file:
            file.write(content[:2])
        raise failure

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(raised):
        write_whole(old.with_name(name), "new text")
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


@posix
def test_a_write_keeps_the_mode_and_follows_a_link(old):
    old.chmod(0o640)
    link = old.with_name("link.json")
    link.symlink_to(old)
    write_whole(link, "new")
    assert (link.is_symlink(), old.read_text(), old.stat().st_mode & 0o777) == (True, "new", 0o640)


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        write_whole(tmp_path / "pipe", "new")


@pytest.mark.parametrize(
    ("name", "words"),
    [(".", "is a folder"), ("absent/x", "no folder"), ("a\0b", "null"), ("x" * 300, "too long")],
    ids=["folder", "no folder", "null", "long"],
)
def test_an_unwritable_place(tmp_path, name, words):
    with pytest.raises(InputError, match=words):
        write_whole(tmp_path / name, "new")
    assert list(tmp_path.iterdir()) == []


def test_a_name_that_only_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_whole("~draft.json", "new")
    assert read_text("~draft.json") == (tmp_path / "~draft.json").read_text() == "new"


def test_reading_refuses_what_is_too_large_or_not_text(old):
    assert read_text(old, max_bytes=3) == "old"
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(old, max_bytes=2)
    old.write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r")
    with pytest.raises(InputError, match="not a text file"):
        read_text(old)


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"a": 1, "a": 2}', "'a' twice"), ("[1]", "top level"), ('{"a": ', "not valid JSON")],
)
def test_broken_json(old, text, words):
    old.write_text(text)
    with pytest.raises(InputError, match=words):
        read_json(old)


def test_the_suffix_picks_the_format():
    assert check_output("tree.SVG", [".json", ".svg"]) == ".svg"
    with pytest.raises(InputError, match=r"End it in \.json, \.svg"):
        check_output("tree", [".json", ".svg"])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_standard_output_gets_one_message():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "waferfold", "machines"]
        run = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr.count("\n"), "no space" in run.stderr) == (2, 1, True)


@pytest.mark.parametrize("line", ["[{}]", "{} = 1", "x = {{y = 1, {} = 2}}"])
def test_a_deep_dotted_key_is_refused_unparsed(old, monkeypatch, line):
    monkeypatch.delattr("tomllib.loads")
    old.write_text(line.format(" . ".join(["a", '"b.c"'] * 50)))
    with pytest.raises(InputError, match="nested deeper"):
        read_toml(old)


@pytest.mark.parametrize(
    "text", ["a", "a,b\n1\u00a0024,é\n", '# €\n{"ÄÖÜ": 1}# ×', "x\n\x1b[31m\x1a"]
)
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_short_texts_on_which_a_guess_at_the_encoding_goes_wrong(old, text, encoding):
    old.write_bytes(text.encode(encoding))
    assert read_text(old) == text


def test_a_big_endian_mark(old):
    for encoding in ("utf-16-be", "utf-32-be"):
        old.write_bytes("\ufeff晶圆 ─".encode(encoding))
        assert read_text(old) == "晶圆 ─"


def test_a_folder_can_be_written_again_after_a_kill(tmp_path):
    files = {"a.txt": "one", "b.txt": "two"}
    killed = (
        "import os, pathlib; from waferfold.support.outputs import write_folder; "
        "pathlib.Path.replace = lambda *_: os._exit(9); "
        f"write_folder({str(tmp_path)!r}, {files})"
    )
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    assert not list(tmp_path.glob("*.txt"))
    write_folder(tmp_path, files)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.txt")} == files


def test_a_folder_that_cannot_be_filled_is_not_left_behind(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        write_folder(tmp_path / "a" / "b", {"short": "", "long" * 99: ""})
    assert not list(tmp_path.iterdir())
