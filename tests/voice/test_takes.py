from pathlib import Path

from rtvc.voice.takes import TakeStore, list_drafts


def write_files(contents):
    for path, content in contents.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(content)
    return list(map(Path, contents))


def read_files(directory):
    return {str(p.relative_to(directory)): p.read_text() for p in Path(directory).rglob("*") if p.is_file()}


def test_new_targets_keep_only_the_takes_of_unchanged_sentences_and_delete_no_take():
    store = TakeStore("Fit")
    store.replace_targets(write_files({"ada/1.flac": "ada 1", "ada/2.flac": "ada 2", "ada/3.flac": "ada 3"}))
    write_files({"home/takes/Fit/repeated/1.wav": "take 1", "home/takes/Fit/repeated/2.wav": "take 2"})
    store.replace_targets(write_files({"new/1.flac": "ada 1", "new/2.wav": "bob 2", "new/day2/2.wav": "bob 3"}))
    assert read_files("home/takes/Fit") == {
        "target/1.flac": "ada 1",
        "target/2.wav": "bob 2",
        "target/2 (day2).wav": "bob 3",
        "repeated/1.wav": "take 1",
        "replaced/set/repeated/2.wav": "take 2",
        "replaced/set/target/2.flac": "ada 2",
    }


def test_the_takes_of_a_voice_deleted_outside_rtvc_are_no_draft_and_train_nothing():
    write_files({"home/takes/gone/read/01.wav": "a", "home/takes/draft/read/01.wav": "b"})
    TakeStore("gone").mark_trained(1)
    assert list(list_drafts()) == ["draft"]
    for name in ("gone", "draft"):
        TakeStore(name).retire_orphaned_takes()
    assert TakeStore("gone").count_takes() == 0
    assert TakeStore("draft").count_takes() == 1
    assert Path("home/takes/.orphaned/gone/read/01.wav").read_text() == "a"
