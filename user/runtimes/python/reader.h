/* What python_reader keeps of a process. Tests and the fuzzer make one without a file. */
#pragma once

#include "bpf/abi/runtimes.h"
#include "runtimes/python/code_names.h"
#include "runtimes/python/native_code.h"

/* From malloc, and zero but for `image`. python_reader.detach frees it. */
struct python_state {
    struct python_image image;
    struct native_code native;
    struct map native_by_offset; /* index + 1, or one more than their count for plumbing */
    struct code_names names;
    uint64_t gil_address; /* of the first that was seen; a subinterpreter may have another */
    bool is_surveyed;
};
