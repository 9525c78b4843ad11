/* An ELF file's symbols, inlined calls, USDT marks and unwind rules. Its last bytes are the stack.
 */
#include "tests/fuzz/harness.h"

#include "base/function_name.h"
#include "symbols/elf/mini_debug.h"
#include "symbols/elf/usdt_notes.h"
#include "symbols/elf_symbols.h"
#include "symbols/lines/source_lines.h"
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

static void read_inlined_calls(const struct elf_file *file, const struct symbol_table *symbols)
{
    /* Shared DWARF would be searched for on this machine. */
    struct source_lines *lines =
        elf_find_section(file, ".gnu_debugaltlink") ? NULL : source_lines_open(file, NULL);
    for (size_t i = 0; lines && i < min_u64(symbols->symbols.count, START_LIMIT); i++) {
        uint64_t start = 0;
        elf_address_of(file, symbols->symbols.items[i].start, &start);
        for (uint64_t into = 0; into < START_LIMIT; into += 4) {
            const struct inlined_call *call =
                source_lines_inlined(lines, start, start + into, false);
            assert_true(!call || call->depth <= INLINED_DEPTH_LIMIT);
            assert_true(!call || text_function(call->name, 20).columns <= 20);
        }
    }
    source_lines_close(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct elf_file *file =
        size_bytes < STACK_BYTES ? NULL : elf_file_open(harness_file(data, size_bytes));
    if (!file)
        return 0;
    struct symbol_table symbols = {0};
    struct elf_file *mini = mini_debug_open(file);
    elf_load_symbols(file, mini, &symbols);
    uint64_t free_offset = 0;
    vec_foreach(symbol, &symbols.symbols) {
        assert_in_range(symbol->start, free_offset, symbol->end);
        free_offset = symbol->end;
        assert_true(strlen(symbol->name) <= (mini ? size_bytes + mini->size_bytes : size_bytes));
    }
    read_inlined_calls(file, &symbols);
    symbol_table_fini(&symbols);
    elf_file_close(mini);

    struct usdt_names marks = {0};
    usdt_names_read(file, &marks);
    vec_foreach(mark, &marks.list)
        assert_true(strlen(mark->provider) + strlen(mark->name) <= size_bytes);
    vec_fini(&marks.list);

    struct unwind_table *table = unwind_table_new(file);
    const struct code_segment *code = file->segments.count ? file->segments.items : NULL;
    const uint8_t *stack = data + size_bytes - STACK_BYTES;
    for (uint64_t i = 0; code && i < min_u64(code->size_bytes, START_LIMIT); i++)
        if (unwind_table_rule(table, code->offset + code->size_bytes - i))
            unwind_from(table, code->offset + code->size_bytes - i, stack);
    /* Inferring a rule is slow, so the input picks one place, if any. */
    if (code && code->size_bytes && stack[0] % 4 == 0)
        unwind_from(table, code->offset + (stack[1] | (uint64_t)stack[2] << 8) % code->size_bytes,
                    stack);
    unwind_table_free(table);
    elf_file_close(file);
    return 0;
}
