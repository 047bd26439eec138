"""The audio process: device callbacks, ring buffers and the worker."""
