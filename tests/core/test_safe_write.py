import stat
import subprocess
import sys
from pathlib import Path

import pytest

from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import write_atomically

WRITER_PROGRAM = """
import pathlib, sys
from rtvc.core.safe_write import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])) as path:
    path.write_text("child")
    print(flush=True)
    input()
"""


def write_text(path, text, **options):
    with write_atomically(path, **options) as temporary_path:
        temporary_path.write_text(text)


def start_writer(name):
    process = subprocess.Popen([sys.executable, "-c", WRITER_PROGRAM, name], stdin=-1, stdout=-1)
    process.stdout.readline()
    return process


def test_only_a_killed_writers_file_is_removed(tmp_path):
    with start_writer("live") as live, start_writer("killed") as killed:
        killed.kill()
        killed.wait()
        write_text(tmp_path / "mine", "parent")
        live.communicate(b"\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"live": "child", "mine": "parent"}


def test_a_link_and_the_permissions_survive_replacement():
    Path("target").write_text("old")
    Path("target").chmod(0o640)
    Path("link").symlink_to("target")
    write_text(Path("link"), "new")
    assert Path("target").read_text() == "new"
    assert stat.S_IMODE(Path("target").stat().st_mode) == 0o640


def test_a_file_that_appears_meanwhile_is_kept_with_the_new_one():
    with (
        pytest.raises(RtvcError, match="The new file is .*a 2.txt"),
        write_atomically(Path("a.txt"), overwrite=False, keep_if_blocked=True) as temporary_path,
    ):
        temporary_path.write_text("new")
        Path("a.txt").write_text("other")
    assert [Path(name).read_text() for name in ("a.txt", "a 2.txt")] == ["other", "new"]


def test_a_finished_file_is_kept_when_a_player_holds_the_destination(monkeypatch):
    """Windows refuses to replace a file that another program has open."""

    def replace_unless_open(self, target, replace=Path.replace):
        if target.name == "a.wav":
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    Path("a.wav").write_text("old")
    monkeypatch.setattr(Path, "replace", replace_unless_open)
    with pytest.raises(RtvcError, match="open in another program. The new file is .*a 2.wav"):
        write_text(Path("a.wav"), "new", keep_if_blocked=True)
    assert [Path(name).read_text() for name in ("a.wav", "a 2.wav")] == ["old", "new"]
