"""The inputs and outputs of the prosody network, which the converter and the training script both follow.

Sample counts are at 16 kHz. A lag counts back from the newest sample.
"""

import numpy as np

from rtvc.nn.front_end import FrontEnd

# Inputs: the log mel spectra of a long and a short window less the log power, the normalised cross-correlation at
# 8 kHz from lag 1 up, and the log power.
FRONT_ENDS = FrontEnd(bands=40, floor=1e-11), FrontEnd(fft_size=128, decay_length=16, bands=15, floor=1e-11)
DECIMATION_FILTER = (np.array([1, 6, 15, 20, 15, 6, 1]) / 64).astype(np.float32)
CORRELATION_WINDOW, CORRELATION_LAG_COUNT = 128, 216
CORRELATION_OFFSET = sum(front_end.bands for front_end in FRONT_ENDS)
INPUT_SIZE = CORRELATION_OFFSET + CORRELATION_LAG_COUNT + 1
POWER_WINDOW_LENGTH, POWER_FLOOR = 384, 1e-13
POWER_SCALE, POWER_CENTRE = 0.25, -8.0

# Outputs: at each of LAGS the speech's log power less the input's, and the logit of voicing; the logit of speech
# presence; and logits over log2(F0), to which CORRELATION_GAIN times the correlation at that period is added.
LAGS, F0_LAG = (64, 128, 192), 144
VOICING_OFFSET, PRESENCE_OFFSET, F0_OFFSET = len(LAGS), 2 * len(LAGS), 2 * len(LAGS) + 1
F0_BIN_COUNT, F0_BINS_PER_OCTAVE, MIN_OCTAVE = 168, 30, 5.25
OUTPUT_SIZE = F0_OFFSET + F0_BIN_COUNT
CORRELATION_GAIN = 5.0
F0_BIN_LAGS = (8000 / 2 ** (MIN_OCTAVE + np.arange(F0_BIN_COUNT) / F0_BINS_PER_OCTAVE)).astype(np.float32)
