#include "runtimes/runtime.h"

const struct runtime_frames python_frames = {.module = "[python]"};
