pitch: -2.5
formant: 1.0
keep_melody: true
gain: 3.0
gate: false
sharpen: 0.5
voice: john
input_channel: 2
solver: cpu
input: Micrófono (USB)
output: Speakers
monitor: Headphones
virtual_mic: true
exclusive: true
buffer_ms: 10.0
margin_ms: 12.0
