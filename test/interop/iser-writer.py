"""Writes to a disk from 32 threads, and prints the number of each write once it is acknowledged.

Write N goes to slot N, and repeats N as a 32-bit word. When stdin ends, this
prints "stopping", and exits once the writes in flight are through.
usage: iser-writer.py DISK SLOT-SIZE LENGTH...
"""

import itertools
import mmap
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

DEPTH = 32
disk = os.open(sys.argv[1], os.O_WRONLY | os.O_DIRECT)
slot_size, *lengths = map(int, sys.argv[2:])
numbers = itertools.count(1)
stopping = threading.Event()


def write_until_stopped():
    aligned = memoryview(mmap.mmap(-1, slot_size))
    while not stopping.is_set():
        number = next(numbers)
        length = lengths[number % len(lengths)]
        aligned[:length] = number.to_bytes(4, "little") * (length // 4)
        assert os.pwrite(disk, aligned[:length], number * slot_size) == length
        os.write(1, b"%d\n" % number)


with ThreadPoolExecutor(DEPTH) as pool:
    writers = [pool.submit(write_until_stopped) for _ in range(DEPTH)]
    sys.stdin.read()
    stopping.set()
    os.write(1, b"stopping\n")
    for writer in writers:
        writer.result()
