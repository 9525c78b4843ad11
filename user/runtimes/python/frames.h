/* What the frames of a Python stack mean. */
#pragma once

#include "trace/stack.h"

/* The reader makes these up. Captures store them. */
#define PYTHON_GIL_FRAME "[GIL]"
#define PYTHON_COLLECTOR_FRAME "[garbage collection]"
#define PYTHON_LOCK_FRAME "Lock.acquire"
#define PYTHON_UNKNOWN_FRAME "[unknown function]"

bool python_frames_take_gil(const struct stack *stack);
