"""`rtvc record`: trains a voice from sentences recorded in the terminal."""

import argparse
import time
from pathlib import Path

from rtvc.audio_io.playback import play_clip
from rtvc.audio_io.reader import read_audio
from rtvc.cli.commands.train import print_voice_summary
from rtvc.cli.console import show_progress
from rtvc.cli.options import add_settings, load_settings
from rtvc.core.errors import RtvcError
from rtvc.core.text import make_printable
from rtvc.engine.messages import DesiredState
from rtvc.session.capture import capture_input
from rtvc.session.supervisor import Supervisor
from rtvc.training.prompts import Prompt, PromptList, validate_and_save_recording
from rtvc.voice.library import check_voice_output_path, list_named_voices, resolve_voice_output_path
from rtvc.voice.names import validate_name
from rtvc.voice.takes import TakeStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="NAME", help="a .rtvc file, or a bare name for a saved voice")
    parser.add_argument("--target", type=Path, metavar="DIRECTORY", help="repeat these sentences, for a paired voice")
    parser.add_argument("--overwrite", action="store_true", help="replace a voice that these takes did not train")
    add_settings(parser, ("input", "input_channel", "output"))


def _record_prompt(prompt: Prompt, heading: str, supervisor: Supervisor) -> bool:
    """Repeat until a take is valid or the prompt is skipped. Return False if the user wants to train now."""
    instruction = "Listen, then repeat" if prompt.reference_recording else "Read aloud"
    while True:
        print(f"\n{heading} {instruction}: {make_printable(prompt.text)}")
        try:
            answer = input("Enter to record, s to skip, t to train on what there is: ").strip().lower()
        except EOFError:
            raise RtvcError("the input ended. The takes are saved; run the same command to resume.") from None
        if answer in ("s", "t"):
            return answer == "s"
        if prompt.reference_recording:
            play_clip(*read_audio(prompt.reference_recording), supervisor.desired_state.settings.output)
        print("Speak now.", flush=True)
        defect = validate_and_save_recording(prompt, *capture_input(supervisor))
        print(defect or "Saved.", flush=True)
        if not defect:
            return True


def _was_trained_from_takes(path: Path, store: TakeStore) -> bool:
    """Return whether the voice at `path` is unchanged since `store` trained it, so that replacing it loses nothing."""
    return path.exists() and store.has_trained() and path.stat().st_mtime_ns <= store.get_trained_time_ns(path)


def run(args: argparse.Namespace) -> int:
    output_path = resolve_voice_output_path(args.out)
    store = TakeStore(validate_name(output_path.stem))
    check_voice_output_path(output_path, overwrite=args.overwrite or _was_trained_from_takes(output_path, store))
    settings = load_settings(args).replace_validated({"virtual_mic": False, "monitor": None})
    with show_progress("Reading") as reading_report:
        prompt_list = PromptList(store.name, args.target, reading_report)
    prompts, directory = prompt_list.prompts, make_printable(prompt_list.directory)
    print(f"{len(prompt_list.list_recorded())} of {len(prompts)} takes are in {directory}. Run this again to resume.")
    if pending := [(number, prompt) for number, prompt in enumerate(prompts, 1) if not prompt.take_path.exists()]:
        with Supervisor(DesiredState(settings, muted=True)) as supervisor:
            supervisor.wait_until_started()
            for number, prompt in pending:
                if not _record_prompt(prompt, f"[{number}/{len(prompts)}]", supervisor):
                    break
    with show_progress("Training") as training_report:
        voice = prompt_list.train(training_report)
        voice.save(output_path)
    if list_named_voices().get(store.name) == output_path:
        store.mark_trained(time.time_ns())
    print_voice_summary(voice, output_path)
    return 1 if reading_report.file_errors or training_report.file_errors else 0
