import numpy as np

from rtvc.dsp.frame_stacking import FrameStacker, stack_frames


def test_streaming_and_indexed_windows_hold_consecutive_frames_oldest_first():
    frames, stacker = np.arange(1, 7, dtype=np.float32).reshape(3, 2), FrameStacker(length=2, width=2)
    expected = [[0, 0, 1, 2], [1, 2, 3, 4], [3, 4, 5, 6]]
    assert np.vstack([stacker.process(frames[:1]), stacker.process(frames[1:])]).tolist() == expected
    assert stack_frames(frames, np.array([1, 2]), length=2).tolist() == expected[1:]
