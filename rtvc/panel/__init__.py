"""The control panel: a local web page over a `SessionController`.

The page renders the state that `events` streams to it, and changes that state through `routes`. Work that loads
numba runs in a child process (`job_runner`, `jobs`).
"""
