from pathlib import Path

from rtvc.audio_io.discovery import find_recordings


def create_files(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_directories_give_their_audio_and_video_once():
    create_files("b.WAV", "deep/a.m4a", "c.mp4", "c.mkv", "c.MOV")
    create_files("notes.txt", "._b.WAV", ".DS_Store", "cover.jpg", ".trash/c.wav", "d.wav/e.txt")
    actual = [path.name for path in find_recordings([Path(), Path("b.WAV")])]
    assert actual == ["b.WAV", "c.MOV", "c.mkv", "c.mp4", "a.m4a"]


def test_linked_directories_are_followed_without_looping():
    create_files("elsewhere/a.wav", "tree/b.wav")
    Path("tree/link").symlink_to("../elsewhere")
    Path("tree/loop").symlink_to(".")
    assert find_recordings([Path("tree")]) == [Path("tree/b.wav"), Path("tree/link/a.wav")]
