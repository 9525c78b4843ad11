#include "runtimes/reader.h"

const struct runtime_reader v8_reader = {0};
