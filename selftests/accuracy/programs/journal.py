"""For each line on stdin, locks the file named by its argument and works for so many seconds."""
import fcntl
import sys
import time

if __name__ == "__main__":
    with open(sys.argv[1], "w") as journal:
        for line in sys.stdin:
            fcntl.flock(journal, fcntl.LOCK_EX)
            end_s = time.monotonic() + float(line)
            while time.monotonic() < end_s:
                pass
            fcntl.flock(journal, fcntl.LOCK_UN)
            print("done", flush=True)
