/* The text of perf script, and what is taken for no format at all. */
#include "tests/fuzz/harness.h"

#include "capture/reader.h"
#include "perf/file/header.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    if (!capture_detect(data, size_bytes) && !perf_file_detect(data, size_bytes))
        harness_open(data, size_bytes);
    return 0;
}
