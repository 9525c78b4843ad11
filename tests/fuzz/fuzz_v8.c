/* A stack and the heap of a V8 process; see tests/support/v8_image.h. The heap then changes. */
#include "tests/fuzz/harness.h"

#include "tests/support/unit.h"
#include "tests/support/v8_image.h"

#define CHANGE_BYTES 3

static void unwind_and_check(struct v8_stepper *stepper, const struct buffer *stack,
                             uint64_t time_ns)
{
    struct location frames[16];
    const size_t count = v8_image_unwind(stepper, stack, time_ns, frames, ARRAY_SIZE(frames));
    assert_true(count <= ARRAY_SIZE(frames));
    for (size_t i = 0; i < count; i++) {
        const struct symbol *symbol = managed_names_find(stepper->history.names, frames[i]);
        assert_true(frames[i].module != stepper->history.names->module || symbol);
        if (symbol)
            assert_in_range(strlen(symbol->name), 0, V8_UTF8_BYTES(V8_NAME_UNITS));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    if (size_bytes < CHANGE_BYTES)
        return 0;
    struct buffer bytes = {0};
    struct managed_names names = {.module = 1};
    struct v8_stepper stepper;
    buffer_bytes(&bytes, data, size_bytes);
    v8_image_attach(&stepper, &bytes, &names);
    /* These times lie before and after any reading of the clock. */
    unwind_and_check(&stepper, &bytes, 0);
    const uint8_t *change = data + size_bytes - CHANGE_BYTES;
    bytes.items[(change[0] | (size_t)change[1] << 8) % size_bytes] ^= change[2];
    unwind_and_check(&stepper, &bytes, TIME_LIMIT_NS);
    unwind_and_check(&stepper, &bytes, 0);
    v8_stepper_fini(&stepper);
    managed_names_fini(&names);
    vec_fini(&bytes);
    return 0;
}
