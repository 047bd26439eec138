"""How a kernel becomes machine code. numba runs only in worker processes; other processes load its object files."""
