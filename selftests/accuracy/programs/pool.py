"""Answers each line on stdin from a thread pool."""
import sys
import time
from concurrent.futures import ThreadPoolExecutor

THREADS = 4

if __name__ == "__main__":
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(time.sleep, [0.02] * THREADS))  # starts every thread
        for line in sys.stdin:
            print(pool.submit(len, line).result(), flush=True)
