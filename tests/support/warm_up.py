"""Compile the kernels into their cache, so that no test's timeout includes a compilation."""

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.core.paths import SAMPLE_PATH

if __name__ == "__main__":
    samples, sample_rate = read_audio(SAMPLE_PATH)
    rtvc.convert(rtvc.load_voice("ljspeech"), samples, sample_rate)
    rtvc.train_voice(SAMPLE_PATH)
