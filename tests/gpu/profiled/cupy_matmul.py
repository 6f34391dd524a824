"""Multiplies matrices of 256 MiB, beside a buffer of 1 GiB that it never uses."""

import time

import cupy

unused = cupy.empty(1 << 30, dtype=cupy.uint8)
matrix = cupy.full((8192, 8192), 1 / 8192, dtype=cupy.float32)
for _ in range(5):
    matrix = matrix @ matrix
cupy.cuda.Device().synchronize()
print(f"CuPy's pool holds {cupy.get_default_memory_pool().total_bytes() >> 20} MiB")
time.sleep(0.3)  # for whoever polls NVML
