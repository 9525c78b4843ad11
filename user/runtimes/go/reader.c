#include "runtimes/reader.h"

const struct runtime_reader go_reader = {0};
