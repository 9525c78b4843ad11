/* Files from the servers in DEBUGINFOD_URLS, if elfutils' client for them is installed. */
#pragma once

#include "symbols/elf/identity.h"

enum debuginfod_part {
    DEBUGINFOD_EXECUTABLE,
    DEBUGINFOD_DEBUG_FILE,
};

/* A descriptor, or -1. Does nothing at all unless the variable is set. May take a long time. */
int debuginfod_open(const struct build_id *id, enum debuginfod_part part);
