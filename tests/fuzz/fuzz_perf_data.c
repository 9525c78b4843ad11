/* perf.data in file and pipe mode. */
#include "tests/fuzz/harness.h"

#include "perf/file/header.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    if (perf_file_detect(data, size_bytes))
        harness_open(data, size_bytes);
    return 0;
}
