/* Changes to the memory and the stack of a small HotSpot. Each is an offset and a byte. */
#include "tests/fuzz/harness.h"

#include "tests/support/fake_jvm.h"
#include "tests/support/unit.h"

#define CODE_BYTES 64
/* From the compiled method's code to the interpreter's. */
#define INTERPRETER_OFFSET 1544

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct fake_jvm *fake = fake_jvm_new();
    struct cursor changes = cursor_over(data, size_bytes);
    const uint8_t start = cursor_u8(&changes), sp_word = cursor_u8(&changes);
    while (cursor_left(&changes)) {
        const size_t offset = cursor_u16(&changes) % (sizeof(fake->stack) + fake->used_bytes);
        uint8_t *byte = offset < sizeof(fake->stack) ? (uint8_t *)fake->stack + offset
                                                     : fake->bytes + offset - sizeof(fake->stack);
        *byte = cursor_u8(&changes);
    }
    struct error why;
    if (jvm_attach(&fake->process, fake->tables, &why) == ATTACH_DONE) {
        const uint64_t ips[] = {fake->code + FAKE_AFTER_CALL, fake->code + start % CODE_BYTES,
                                fake->code + INTERPRETER_OFFSET};
        for (size_t i = 0; i < ARRAY_SIZE(ips); i++) {
            struct location frames[8];
            const struct unwind_result result =
                fake_jvm_unwind(fake, i * NS_PER_S, ips[i], i ? sp_word % FAKE_JVM_STACK_WORDS : 0,
                                frames, ARRAY_SIZE(frames));
            for (size_t j = 0; j < result.count; j++)
                assert_true(frames[j].module == FAKE_JVM_NATIVE ||
                            managed_names_find(&fake->names, frames[j]));
        }
    }
    fake_jvm_free(fake);
    return 0;
}
