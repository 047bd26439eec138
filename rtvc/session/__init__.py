"""Live conversion.

A `Supervisor` runs in the user's process and controls an audio process, which runs nothing but the devices'
callbacks and one worker. So a blocked terminal, a slow disk or a web page cannot stall the audio, and a driver
that hangs when its device disappears can be killed and started again.
"""
