"""What the running kernel can do, by its version: the tracer finds out by asking it."""
import os
import re

VERSION = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
CAN_PROBE = VERSION >= (5, 15)
COUNTS_THE_LAST_LOSS = VERSION >= (6, 0)
