/* Captures, sealed from drafts so that mutations get past the CRCs and zstd. */
#include "tests/fuzz/harness.h"

#include "tests/fuzz/draft.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct buffer capture = {0};
    draft_seal(data, size_bytes, &capture);
    harness_open(capture.items, capture.count);
    vec_fini(&capture);
    return 0;
}
