#include "runtimes/reader.h"

const struct runtime_reader jvm_reader = {0};
