/* A Python process that changes its memory at will: before its stack is taken, and after. */
#include "tests/fuzz/harness.h"

#include "tests/support/fake_python.h"

#include <string.h>

#define VERSIONS (PYTHON_NEWEST_MINOR - PYTHON_OLDEST_MINOR + 1)

enum patch_kind {
    PATCH_BYTE,
    PATCH_POINTER,
    PATCH_TAKE,
    PATCH_MERGE,
    PATCH_KINDS
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct fake_python *python = fake_python_new(PYTHON_OLDEST_MINOR + size_bytes % VERSIONS);
    fake_python_call(python, "main", true);
    fake_python_call(python,
                     "gr\xf6\xdf"
                     "e",
                     false);
    fake_python_call(python, "key", true);
    fake_python_set_collecting(python, true);
    fake_python_take(python);
    for (uint16_t patch[3]; size_bytes >= sizeof(patch);
         data += sizeof(patch), size_bytes -= sizeof(patch)) {
        memcpy(patch, data, sizeof(patch));
        const uint32_t offset = patch[1] % FAKE_PYTHON_BYTES;
        enum fake_native natives[sizeof(patch)];
        for (size_t i = 0; i < ARRAY_SIZE(natives); i++)
            natives[i] = data[i] / PATCH_KINDS % FAKE_NATIVES;
        if (patch[0] % PATCH_KINDS == PATCH_BYTE)
            python->memory[offset] = (uint8_t)patch[2];
        else if (patch[0] % PATCH_KINDS == PATCH_POINTER)
            fake_python_put(python, FAKE_PYTHON_BASE + offset / 8 * 8, FAKE_PYTHON_BASE + patch[2]);
        else if (patch[0] % PATCH_KINDS == PATCH_TAKE)
            fake_python_take(python);
        else
            fake_python_merge(python, natives, ARRAY_SIZE(natives));
    }
    fake_python_free(python);
    return 0;
}
