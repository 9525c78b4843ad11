/* Compares the rules that are inferred from code with those that the compiler wrote for it. */
#include "symbols/unwind/table.h"

#include "tests/support/binaries.h"
#include "tests/support/unit.h"

#include <fcntl.h>

struct tally {
    size_t count;
    size_t inferred;
    size_t wrong;
};

static bool is_on_sp(const struct frame_rule *rule)
{
    return rule && rule->cfa.kind == VALUE_REGISTER && rule->cfa.base == UNWIND_SP;
}

/* At the instructions of .text that `how` is for. `range` has options for objdump. */
static struct tally compare_rules(const char *path, enum inference how, const char *range)
{
    struct elf_file *file = elf_file_open(open(path, O_RDONLY));
    assert_non_null(file);
    struct unwind_table *table = unwind_table_new(file);
    const bool after_call = how != INFER_AT_INSTRUCTION;
    char *listing =
        workshop_output("objdump -d -j .text --no-show-raw-insn %s %s | %s", range, path,
                        after_call ? "grep -A1 -P '\\tcall' | grep -vP '\\tcall'"
                                   : "grep -vP 'nop|xchg +%ax|data16'");
    struct tally tally = {0};
    for (char *rest = listing, *end; rest;) {
        const uint64_t offset = strtoull(strsep(&rest, "\n"), &end, 16);
        const struct frame_rule *written =
            *end == ':' ? unwind_table_rule(table, offset - after_call) : NULL;
        if (!is_on_sp(written) || written->is_outermost)
            continue;
        const int32_t cfa_offset = written->cfa.offset;
        const struct frame_rule *inferred = unwind_table_infer(table, how, offset);
        tally.count++;
        tally.inferred += is_on_sp(inferred);
        tally.wrong += is_on_sp(inferred) && inferred->cfa.offset != cfa_offset;
    }
    free(listing);
    unwind_table_free(table);
    elf_file_close(file);
    return tally;
}

static void a_small_program_gets_the_compilers_rules(void **state)
{
    (void)state;
    static const char *const ways[] = {"gcc -O2", "gcc -Os", "clang -O2"};
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        workshop_run("%s -fPIE -pie $FIXTURES/chain.c -o chain", ways[i]);
        for (enum inference how = 0; how < INFERENCES; how++) {
            const struct tally tally = compare_rules("chain", how, "");
            assert_true(tally.inferred > 0);
            assert_true(how == INFER_FROM_PROLOGUE ? !tally.wrong
                                                   : tally.wrong <= tally.inferred / 4);
        }
    }
}

/* The wrong ones follow a call that never returns, and are caught by the check of the caller. */
static void most_of_glibc_gets_the_compilers_rules(void **state)
{
    (void)state;
    workshop_run("ln -s $(gcc -print-file-name=libc.so.6) libc");
    for (enum inference how = 0; how < INFER_FROM_PROLOGUE; how++) {
        const struct tally tally =
            compare_rules("libc", how, "--start-address=0x75000 --stop-address=0x80000");
        print_message("%zu of %zu, %zu wrong\n", tally.inferred, tally.count, tally.wrong);
        assert_true(tally.count > 300);
        assert_in_range(tally.inferred, tally.count * 85 / 100, tally.count);
        assert_in_range(tally.wrong, 0, tally.count * 3 / 100);
    }
}

static void debug_frame_gives_the_rules_of_eh_frame(void **state)
{
    (void)state;
    static const char *const ways[] = {"gcc -g", "gcc -g -gz", "clang -gdwarf-4",
                                       "gcc -g -gdwarf64 -fno-dwarf2-cfi-asm"};
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        workshop_run("%s -O2 $FIXTURES/chain.c -o usual && "
                     "%s -O2 -fno-asynchronous-unwind-tables $FIXTURES/chain.c -o bare",
                     ways[i], ways[i]);
        struct elf_file *files[] = {elf_file_open(open("usual", O_RDONLY)),
                                    elf_file_open(open("bare", O_RDONLY))};
        struct unwind_table *usual = unwind_table_new(files[0]), *bare = unwind_table_new(files[1]);
        const uint64_t start = objdump_offset("usual", "main");
        assert_int_equal(objdump_offset("bare", "main"), start);
        for (uint64_t offset = start; offset < start + 100; offset++) {
            const struct frame_rule *wanted = unwind_table_rule(usual, offset);
            const struct frame_rule *found = unwind_table_rule(bare, offset);
            assert_non_null(wanted);
            assert_non_null(found);
            assert_int_equal(found->cfa.offset, wanted->cfa.offset);
            assert_int_equal(found->count, wanted->count);
        }
        unwind_table_free(usual);
        unwind_table_free(bare);
        elf_file_close(files[0]);
        elf_file_close(files[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        workshop_test(a_small_program_gets_the_compilers_rules),
        workshop_test(most_of_glibc_gets_the_compilers_rules),
        workshop_test(debug_frame_gives_the_rules_of_eh_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
