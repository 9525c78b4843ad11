/* The text of perf script, and what is taken for no format at all. */
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    harness_open(data, size_bytes);
    return 0;
}
