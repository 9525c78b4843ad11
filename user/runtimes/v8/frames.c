#include "runtimes/runtime.h"

const struct runtime_frames v8_frames = {.module = "[v8]"};
