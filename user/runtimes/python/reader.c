#include "runtimes/reader.h"

const struct runtime_reader python_reader = {0};
