"""Latency and CPU measurements for `rtvc profile`."""
