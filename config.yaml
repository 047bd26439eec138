# Every setting, at its default. `python run_live.py` reads this file; other commands take --config FILE.
# Flags override it. null means that rtvc chooses.

# Raise or lower the pitch (-24 to 24 semitones).
pitch: 0.0

# Make the voice smaller (+) or larger (-) (-6 to 6 semitones).
formant: 0.0

# For singing: keep your own notes, moved only by the pitch setting.
keep_melody: false

# Correct the pitch to the nearest note of a scale: off, chromatic, major, minor, major-pentatonic or minor-pentatonic.
scale: 'off'

# The scale's first note, such as a, f# or bb.
key: c

# Speak at one constant pitch, like a robot.
monotone: false

# Whisper.
whisper: false

# Output gain (-40 to 24 dB).
gain: 0.0

# Stay silent while nobody speaks.
gate: true

# How much of the target's spectral contrast to restore (0 to 2).
sharpen: 1.0

# How much faint room decay to add; 0 is dry (0 to 2).
ambience: 1.0

# A voice's name or file, or a blend such as john:0.6,cori:0.4.
voice: ljspeech

# Use this channel, counted from 1, and not the loudest (1 to 256).
input_channel: null

# Where the solver runs: auto, cpu, cuda, mps, or torch-cpu to try the GPU's code without one.
solver: auto

# normal, or low, which has less delay and is slightly less intelligible.
latency: normal

# The microphone: part of its name, as `rtvc devices` lists it.
input: null

# The device that plays the converted voice.
output: null

# A second output, to hear yourself.
monitor: null

# Send the voice to a microphone that other programs can choose.
virtual_mic: false

# On Windows, use the devices in exclusive mode for less delay.
exclusive: false

# Request this device buffer size, instead of the device's low-latency default (1 to 200 ms).
buffer_ms: null

# The least spare time for each block, which rtvc raises as needed (1 to 200 ms).
# null is 4.5, or 3.5 at low latency, or 0 for devices on one clock.
margin_ms: null
