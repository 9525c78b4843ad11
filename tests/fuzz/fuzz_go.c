/*
 * A Go program's table, and the unwinding across its stacks. The input is an ELF file, whose last
 * bytes are also both stacks.
 */
#include "tests/fuzz/harness.h"

#include "runtimes/reader.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf_symbols.h"
#include "tests/support/unit.h"

#include <sanitizer/lsan_interface.h>

#define STACK_BYTES 128
#define STACK_ADDRESS 0x7000
#define FUNCTION_LIMIT 16
#define ADDRESS_STEP 4
#define ADDRESS_LIMIT 32

/* libelf 0.188 loses a block when elf_strptr meets some malformed string tables. */
const char *__lsan_default_suppressions(void) /* NOLINT(bugprone-reserved-identifier) */
{
    return "leak:libelf.so";
}

struct fuzzed_process {
    struct runtime_process process;
    struct thread_stack stack;
    struct unwind_table *table;
};

static bool read_nothing(void *context, uint64_t address, void *out, size_t size_bytes)
{
    (void)context, (void)address, (void)out, (void)size_bytes;
    return false;
}

static bool find_code(void *context, uint64_t address, bool is_guess, struct unwind_code *code)
{
    (void)is_guess;
    const struct fuzzed_process *fuzzed = context;
    *code = (struct unwind_code){{.module = 1, .offset = address}, fuzzed->table};
    return address < 1 << 16;
}

static enum step_result step(void *context, struct unwind_walk *walk,
                             const struct unwind_code *code)
{
    struct fuzzed_process *fuzzed = context;
    return go_reader.step(&fuzzed->process, &fuzzed->stack, walk, code);
}

static void unwind_from(struct fuzzed_process *fuzzed, uint64_t address, const uint8_t *bytes)
{
    struct stack_copy copy = {
        .registers.valid = UNWIND_ALL_REGISTERS, .bytes = bytes, .size_bytes = STACK_BYTES};
    copy.registers.values[UNWIND_SP] = copy.registers.values[UNWIND_BP] = STACK_ADDRESS;
    copy.registers.values[UNWIND_IP] = address;
    fuzzed->stack = (struct thread_stack){.copy = &copy, .extra = cursor_over(bytes, STACK_BYTES)};
    struct location frames[8];
    const struct unwind_result result =
        unwind_with(&copy, &(struct code_finder){find_code, fuzzed},
                    &(struct frame_stepper){step, fuzzed}, frames, ARRAY_SIZE(frames));
    assert_in_range(result.count, 1, ARRAY_SIZE(frames));
}

static void visit_functions(struct fuzzed_process *fuzzed, const struct elf_file *file,
                            const uint8_t *stack)
{
    const struct go_table *table = unwind_table_go(fuzzed->table);
    struct go_function function, calls[4];
    for (size_t i = 0; i < FUNCTION_LIMIT; i++)
        for (uint64_t into = 0; go_function_nth(table, i, &function) && into < ADDRESS_LIMIT;
             into += ADDRESS_STEP) {
            unwind_from(fuzzed, function.address + into, stack);
            size_t count =
                go_inlined_at(table, file, function.address + into, calls, ARRAY_SIZE(calls));
            while (count--)
                assert_true(strlen(calls[count].name) <= file->size_bytes);
        }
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
        assert_true(!symbol->file || strlen(symbol->file) <= size_bytes);
    }
    symbol_table_fini(&symbols);

    struct fuzzed_process fuzzed = {.process.memory.read = read_nothing,
                                    .table = unwind_table_new(file)};
    const struct runtime_file mapped = {"/shop", "shop", file, .module = 1};
    struct error why;
    if (go_reader.recognizes(&mapped) &&
        go_reader.attach(&fuzzed.process, &mapped, &why) == ATTACH_DONE) {
        visit_functions(&fuzzed, file, data + size_bytes - STACK_BYTES);
        go_reader.detach(&fuzzed.process);
    }
    unwind_table_free(fuzzed.table);
    elf_file_close(file);
    return 0;
}
