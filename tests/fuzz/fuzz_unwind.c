/* An ELF file's symbols, USDT marks and unwind tables. The input's last bytes are also the stack.
 */
#include "tests/fuzz/harness.h"

#include "symbols/elf/usdt_notes.h"
#include "symbols/elf_symbols.h"
#include "symbols/unwind/unwind.h"
#include "tests/support/unit.h"

#include <sanitizer/lsan_interface.h>

#define STACK_BYTES 128
#define STACK_ADDRESS 0x7000
#define START_LIMIT 64

/* libelf 0.188 loses a block when elf_strptr meets some malformed string tables. */
const char *__lsan_default_suppressions(void) /* NOLINT(bugprone-reserved-identifier) */
{
    return "leak:libelf.so";
}

static bool find_code(void *table, uint64_t address, bool is_guess, struct unwind_code *code)
{
    (void)is_guess;
    *code =
        (struct unwind_code){{.module = 1, .offset = address}, address & 1 << 15 ? NULL : table};
    return address < 1 << 16;
}

static void unwind_from(struct unwind_table *table, uint64_t offset, const uint8_t *stack)
{
    struct stack_copy copy = {.registers.valid = UNWIND_ALL_REGISTERS, stack, STACK_BYTES};
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        copy.registers.values[i] = STACK_ADDRESS + 8 * i;
    copy.registers.values[UNWIND_SP] = STACK_ADDRESS;
    copy.registers.values[UNWIND_IP] = offset;
    struct location frames[8];
    const struct unwind_result result =
        unwind(&copy, &(struct code_finder){find_code, table}, frames, ARRAY_SIZE(frames));
    assert_in_range(result.count, 1, ARRAY_SIZE(frames));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct elf_file *file =
        size_bytes < STACK_BYTES ? NULL : elf_file_open(harness_file(data, size_bytes));
    if (!file)
        return 0;
    struct symbol_table symbols = {0};
    elf_load_symbols(file, NULL, &symbols);
    uint64_t free_offset = 0;
    vec_foreach(symbol, &symbols.symbols) {
        assert_in_range(symbol->start, free_offset, symbol->end);
        free_offset = symbol->end;
        assert_true(strlen(symbol->name) <= size_bytes);
    }
    symbol_table_fini(&symbols);

    struct usdt_names marks = {0};
    usdt_names_read(file, &marks);
    vec_foreach(mark, &marks.list)
        assert_true(strlen(mark->provider) + strlen(mark->name) <= size_bytes);
    vec_fini(&marks.list);

    struct unwind_table *table = unwind_table_new(file);
    const struct code_segment *code = file->segments.count ? file->segments.items : NULL;
    for (uint64_t i = 0; code && i < min_u64(code->size_bytes, START_LIMIT); i++)
        unwind_from(table, code->offset + code->size_bytes - i, data + size_bytes - STACK_BYTES);
    unwind_table_free(table);
    elf_file_close(file);
    return 0;
}
