/* Go's table, as tests/fuzz/go_seed.s spells it out, and what its frames mean. */
#include "bpf/abi/runtimes.h"
#include "runtimes/frames.h"
#include "runtimes/reader.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf_symbols.h"
#include "tests/support/binaries.h"
#include "tests/support/unit.h"

#include <fcntl.h>

/* From the start of the code. */
enum {
    GOEXIT = 0,
    HANDLE = 16,
    LEAF = 48,
    SYSTEMSTACK = 64
};

struct go_rig {
    struct elf_file *file;
    struct unwind_table *table;
    struct runtime_process process;
    struct thread_stack stack;
    uint64_t text; /* both its address and its offset */
};

static struct go_rig open_seed(const char *edit)
{
    workshop_run("sed '%s' $FIXTURES/../../fuzz/go_seed.s > go.s && "
                 "gcc -shared -nostdlib -o named.so go.s && strip -o go.so named.so",
                 edit);
    struct go_rig rig = {.file = elf_file_open(open("go.so", O_RDONLY | O_CLOEXEC)),
                         .text = objdump_offset("named.so", "handle") - HANDLE};
    rig.table = unwind_table_new(rig.file);
    return rig;
}

static void close_seed(struct go_rig *rig)
{
    go_reader.detach(&rig->process);
    unwind_table_free(rig->table);
    elf_file_close(rig->file);
}

static enum attach_result attach(struct go_rig *rig, struct error *why)
{
    const struct runtime_file file = {"/shop", "shop", rig->file, .module = 1};
    assert_true(go_reader.recognizes(&file));
    return go_reader.attach(&rig->process, &file, why);
}

static void a_stripped_file_has_names_lines_and_inlined_calls(void **state)
{
    (void)state;
    struct go_rig rig = open_seed("");
    struct symbol_table symbols = {0};
    elf_load_symbols(rig.file, NULL, &symbols);
    const struct symbol *symbol = symbol_table_find(&symbols, rig.text + HANDLE + 31);
    assert_string_equal(symbol->name, "main.handle");
    assert_string_equal(symbol->file, "/src/main.go");
    assert_int_equal(symbol->line, 10);
    assert_string_equal(symbol_table_find(&symbols, rig.text + LEAF)->name, "main.leaf");
    symbol_table_fini(&symbols);

    struct go_function calls[4];
    const struct go_table *table = unwind_table_go(rig.table);
    assert_int_equal(go_inlined_at(table, rig.file, rig.text + HANDLE + 7, calls, 4), 0);
    assert_int_equal(go_inlined_at(table, rig.file, rig.text + HANDLE + 13, calls, 4), 2);
    assert_string_equal(calls[0].name, "strings.Index");
    assert_string_equal(calls[0].file, "/go/strings.go");
    assert_string_equal(calls[1].name, "main.check");
    assert_int_equal(calls[1].line, 20);
    close_seed(&rig);
}

static void an_unknown_version_is_declined(void **state)
{
    (void)state;
    struct go_rig rig = open_seed("s/0xfffffff1/0xfffffffa/");
    struct error why;
    assert_int_equal(attach(&rig, &why), ATTACH_DECLINED);
    assert_string_equal(why.message, "shop is not of a known Go version, 1.18 or later");
    close_seed(&rig);
}

static bool find_code(void *context, uint64_t address, bool is_guess, struct unwind_code *code)
{
    (void)is_guess;
    const struct go_rig *rig = context;
    *code = (struct unwind_code){{.module = 1, .offset = address}, rig->table};
    return address - rig->text < 96;
}

static enum step_result step(void *context, struct unwind_walk *walk,
                             const struct unwind_code *code)
{
    struct go_rig *rig = context;
    return go_reader.step(&rig->process, &rig->stack, walk, code);
}

static void a_stack_goes_on_from_the_thread_s_to_the_goroutine_s(void **state)
{
    (void)state;
    struct go_rig rig = open_seed("");
    struct error why;
    assert_int_equal(attach(&rig, &why), ATTACH_DONE);
    struct runtime_program program = {0};
    go_reader.describe_for_bpf(&rig.process, &program);
    assert_int_equal(program.go.g_in_tls, -8);

    const uint64_t own[] = {rig.text + SYSTEMSTACK + 20, rig.text + HANDLE + 1};
    const uint64_t goroutine[] = {0x1000, 0x1008, 0, rig.text + HANDLE + 20,
                                  0,      0,      0, rig.text + GOEXIT + 1};
    struct stack_copy copy = {
        .registers.valid = UNWIND_ALL_REGISTERS, .bytes = own, .size_bytes = sizeof(own)};
    copy.registers.values[UNWIND_SP] = 0x7000;
    copy.registers.values[UNWIND_IP] = rig.text + LEAF + 3;
    const struct code_finder finder = {find_code, &rig};
    const struct frame_stepper stepper = {step, &rig};
    struct location frames[8];
    struct unwind_result result = unwind_with(&copy, &finder, &stepper, frames, 8);
    assert_int_equal(result.count, 2);
    assert_int_equal(result.end, UNWIND_LOST);

    rig.stack.extra = cursor_over(goroutine, sizeof(goroutine));
    result = unwind_with(&copy, &finder, &stepper, frames, 8);
    assert_int_equal(result.count, 4);
    assert_int_equal(result.end, UNWIND_REACHED_ENTRY);
    assert_int_equal(frames[2].offset, rig.text + HANDLE + 19);
    close_seed(&rig);
}

static bool is_library(const char *name, const char *file)
{
    return function_is_runtime(&(struct function){.name = name, .module = "shop", .file = file});
}

static void the_standard_library_is_not_the_application(void **state)
{
    (void)state;
    assert_true(is_library("net/http.(*conn).serve", "/go/src/net/http/server.go"));
    assert_true(is_library("slices.Sort[example.com/shop.Item]", "/go/src/slices/sort.go"));
    assert_true(is_library("aeshashbody", "/go/src/runtime/asm_amd64.s"));
    assert_false(is_library("main.serve", "/src/main.go"));
    assert_false(is_library("go.example.com/log.New", "/src/log.go"));
    assert_false(is_library("timetable.Next", "/src/timetable.go"));
    assert_false(is_library("sort.part.0", "/src/sort.c"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        workshop_test(a_stripped_file_has_names_lines_and_inlined_calls),
        workshop_test(an_unknown_version_is_declined),
        workshop_test(a_stack_goes_on_from_the_thread_s_to_the_goroutine_s),
        cmocka_unit_test(the_standard_library_is_not_the_application),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
