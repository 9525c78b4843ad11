/* All that follows the parsers, on a draft of a capture or on input of another format. */
#include "tests/fuzz/harness.h"

#include "tests/fuzz/draft.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    if (!memmem(data, size_bytes, DRAFT_MARK, strlen(DRAFT_MARK))) {
        harness_convert(data, size_bytes, size_bytes ^ size_bytes / 8); /* records are aligned */
        return 0;
    }
    struct buffer capture = {0};
    draft_seal(data, size_bytes, &capture);
    harness_convert(capture.items, capture.count, size_bytes);
    vec_fini(&capture);
    return 0;
}
