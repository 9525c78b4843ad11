#include "input/perf_text/syntax.h"

#include "base/alloc.h"
#include "tests/support/unit.h"

#include <stdio.h>

static void assert_text(struct text_span text, const char *expected)
{
    char room[256];
    assert_string_equal(text_copy(text, room, sizeof(room)), expected);
}

static void test_every_column_set_has_a_header(void **state)
{
    (void)state;
    static const struct {
        const char *line, *comm, *event, *rest;
        uint32_t pid;
        uint16_t cpu;
        uint64_t period;
    } cases[] = {
        {"           redis     7 [003]    12.000345:     250000 cpu-clock:pppH:      40 f", "redis",
         "cpu-clock:pppH", "40 f", TEXT_NO_ID, 3, 250000},
        {"redis 7 12.000345: 9 cycles:", "redis", "cycles", "", TEXT_NO_ID, CPU_UNKNOWN, 9},
        {"Web Content 2  5/7  [003] 12.000345000: sched:sched_waking: comm=a", "Web Content 2",
         "sched:sched_waking", "comm=a", 5, 3, 0},
        {"kworker/3:1H-kb 7 [003] 12.000345: a:b: x", "kworker/3:1H-kb", "a:b", "x", TEXT_NO_ID, 3,
         0},
        {"a 1.5: b 7 [-01] 12.000345: e:", "a 1.5: b", "e", "", TEXT_NO_ID, CPU_UNKNOWN, 0},
        {"sh 7 [003] U 2024-01-02 03:04:05.678901 12.000345: e:", "sh", "e", "", TEXT_NO_ID, 3, 0},
        {"5/7 12.000345000:   1   branches:uH:   call", "", "branches:uH", "call", 5, CPU_UNKNOWN,
         1},
        {"5/7 12.000345000:   call  40", "", "", "call  40", 5, CPU_UNKNOWN, 0},
        {"5/7\t12.000345000:\t50\tbranch-misses/period=50/u:\t0", "", "branch-misses/period=50/u",
         "0", 5, CPU_UNKNOWN, 50},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct text_span line = text_of(cases[i].line);
        struct text_header header;
        assert_true(text_parse_header(&line, &header));
        assert_text(header.comm, cases[i].comm);
        assert_text(header.event, cases[i].event);
        assert_text(line, cases[i].rest);
        assert_int_equal(header.pid, cases[i].pid);
        assert_int_equal(header.tid, 7);
        assert_int_equal(header.cpu, cases[i].cpu);
        assert_int_equal(header.time_ns, 12000345000);
        assert_int_equal(header.period, cases[i].period);
    }
}

static void test_a_header_needs_a_tid_and_a_time_that_fits(void **state)
{
    (void)state;
    static const char *const lines[] = {"",
                                        ":",
                                        "12.5: cycles:",
                                        "sh 7 cycles:",
                                        "7 12: e:",
                                        "7 12.0123456789: e:",
                                        "7 99999999999.5: e:",
                                        "7 99999999999999999999999.5: e:",
                                        "7 [x] 12.5: e:",
                                        "7/ 12.5: e:"};
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        struct text_span line = text_of(lines[i]);
        assert_false(text_parse_header(&line, &(struct text_header){0}));
    }
}

/* Every blank in `flags` becomes `blanks`. */
static uint32_t flags_of(const char *period, const char *flags, const char *blanks,
                         const char *mark)
{
    char *line = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&line, &length);
    fputs(period, out);
    for (; *flags; flags++)
        fputs(*flags == ' ' ? blanks : (char[]){*flags, 0}, out);
    fprintf(out, "%s%sadd f+0x1 (a)%s=>%sbee g+0x0 (b)", mark, blanks, blanks, blanks);
    fclose(out);
    struct text_branch branch;
    if (!text_parse_branch(text_of(line), &branch))
        fail_msg("cannot parse \"%s\"", line);
    assert_int_equal(branch.from.address, 0xadd);
    assert_int_equal(branch.to.address, 0xbee);
    assert_text(branch.from.dso, "a");
    assert_text(branch.to.symbol, "g");
    free(line);
    return branch.flags;
}

static void test_every_flag_in_any_spacing(void **state)
{
    (void)state;
    const uint32_t resume = TEXT_RETURN | TEXT_RESUME;
    const struct {
        const char *words;
        uint32_t flags;
    } cases[] = {
        {"call", TEXT_CALL},
        {"return", TEXT_RETURN},
        {"jmp", TEXT_JUMP},
        {"jcc", TEXT_JUMP | TEXT_CONDITIONAL},
        {"int", TEXT_INTERRUPT},
        {"hw int", TEXT_INTERRUPT},
        {"iret", resume},
        {"syscall", TEXT_SYSCALL},
        {"sysret", resume},
        {"async", TEXT_JUMP},
        {"tx abrt", TEXT_ABORT},
        {"tr strt", TEXT_START},
        {"tr strt jmp", TEXT_START | TEXT_JUMP},
        {"tr strt tr end", TEXT_START | TEXT_END},
        {"tr end", TEXT_END},
        {"tr end async", TEXT_END | TEXT_JUMP},
        {"tr end call", TEXT_END | TEXT_CALL},
        {"tr end return", TEXT_END | TEXT_RETURN},
        {"tr end syscall", TEXT_END | TEXT_SYSCALL},
        {"tr end sysret", TEXT_END | resume},
        {"tr end iret", TEXT_END | resume},
        {"jcc/miss,not_taken/", TEXT_JUMP | TEXT_CONDITIONAL},
        {"bcyE", TEXT_END | TEXT_JUMP},
        {"brs", resume},
    };
    static const char *const spacings[] = {" ", "  ", "                       ", "\t"};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        for (size_t j = 0; j < ARRAY_SIZE(spacings); j++) {
            const uint32_t marked = cases[i].flags | TEXT_IN_TRANSACTION;
            assert_int_equal(flags_of("", cases[i].words, spacings[j], ""), cases[i].flags);
            assert_int_equal(flags_of("1  ", cases[i].words, spacings[j], ""), cases[i].flags);
            assert_int_equal(flags_of("", cases[i].words, spacings[j], "   (x)"), marked);
            assert_int_equal(flags_of("", cases[i].words, spacings[j], "(xD)"), marked);
        }
    assert_false(text_parse_branch(text_of("teleport 1 f => 2 g"), &(struct text_branch){0}));
}

static void assert_place(const struct text_location *place, const char *symbol, const char *dso)
{
    assert_int_equal(place->address, 0x7f0000401000);
    assert_text(place->symbol, symbol);
    assert_text(place->dso, dso);
}

/* At both ends of a branch, in a sample and in a frame. */
static void assert_names(const char *shown, const char *symbol, const char *dso)
{
    char *frame = xasprintf("\t    7f0000401000 %s", shown);
    char *sample = xasprintf("0     7f0000401000 %s", shown);
    char *line = xasprintf("call     7f0000401000 %s =>     7f0000401000 %s", shown, shown);
    struct text_branch branch;
    assert_true(text_parse_branch(text_of(line), &branch));
    assert_place(&branch.from, symbol, dso);
    assert_place(&branch.to, symbol, dso);
    struct text_location place;
    assert_true(text_parse_frame(text_of(frame), &place));
    assert_place(&place, symbol, dso);
    assert_true(text_parse_sample_location(text_of(sample), &place));
    assert_place(&place, symbol, dso);
    free(frame);
    free(sample);
    free(line);
}

static void test_odd_symbols_and_dsos(void **state)
{
    (void)state;
    static const char *const symbols[] = {"f",
                                          "add",
                                          "operator+",
                                          "operator+=(int)",
                                          "a::operator()(int) const",
                                          "operator<=>",
                                          "(anonymous namespace)::f",
                                          "std::map<int, std::pair<a, b> >::at",
                                          "main.(*T).run",
                                          "<a::B as c::D>::e::{{closure}}",
                                          "JS:*x => a + 1 /app/a.js:1:2",
                                          "f(void (*)(int))",
                                          "dlopen@@GLIBC_2.2.5",
                                          "Lcom/a/B;::run",
                                          "ma\xc3\x9f"};
    static const char *const dsos[] = {"/lib/libstdc++.so.6", "[kernel.kallsyms]",
                                       "/opt/My App (x86)/a", "/a (deleted)", "/a => b/c"};
    static const char *const offsets[] = {"", "+0x0", "+0x1f", "+0xffffffffff22f000"};
    for (size_t i = 0; i < ARRAY_SIZE(symbols); i++)
        for (size_t j = 0; j < ARRAY_SIZE(offsets); j++) {
            char *bare = xasprintf("%s%s", symbols[i], offsets[j]);
            assert_names(bare, symbols[i], "");
            for (size_t k = 0; k < ARRAY_SIZE(dsos); k++) {
                char *shown = xasprintf("%s (%s)", bare, dsos[k]);
                assert_names(shown, symbols[i], dsos[k]);
                free(shown);
            }
            free(bare);
        }
    assert_names("[unknown]", "", "");
    assert_names("[unknown] ([unknown])", "", "");
    assert_names("[unknown] (/a b)", "", "/a b");
    assert_names("f+0x1 (inlined)", "f", "");
}

static void test_columns_after_a_branch_are_dropped(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "jmp 1 f+0x1 (a) => 7f0000401000 g+0x2 (b) \t IPC: 0.50 (10/20)",
        "jmp 1 f+0x1 (a) => 7f0000401000 g+0x2 (b) ilen: 2 insn: eb 10"};
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        struct text_branch branch;
        assert_true(text_parse_branch(text_of(lines[i]), &branch));
        assert_place(&branch.to, "g", "b");
    }
}

static void test_trace_errors_with_and_without_a_time(void **state)
{
    (void)state;
    struct text_trace_error error;
    assert_true(
        text_parse_trace_error(text_of(" instruction trace error type 1 time 3.000000009 cpu 2 pid "
                                       "5 tid 7 ip 0x40 code 5: Failed to get instruction"),
                               &error));
    assert_int_equal(error.time_ns, 3000000009);
    assert_int_equal(error.cpu, 2);
    assert_int_equal(error.pid, 5);
    assert_int_equal(error.tid, 7);
    assert_int_equal(error.code, 5);
    assert_text(error.message, "Failed to get instruction");
    assert_true(text_parse_trace_error(
        text_of(
            " instruction trace error type 1 cpu -1 pid -1 tid -1 ip 0 code 8: Lost trace data"),
        &error));
    assert_int_equal(error.time_ns, 0);
    assert_int_equal(error.cpu, CPU_UNKNOWN);
    assert_int_equal(error.tid, TEXT_NO_ID);
    assert_int_equal(error.code, 8);
    assert_false(text_parse_trace_error(text_of(" instruction trace error type 1 time 3"), &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_column_set_has_a_header),
        cmocka_unit_test(test_a_header_needs_a_tid_and_a_time_that_fits),
        cmocka_unit_test(test_every_flag_in_any_spacing),
        cmocka_unit_test(test_odd_symbols_and_dsos),
        cmocka_unit_test(test_columns_after_a_branch_are_dropped),
        cmocka_unit_test(test_trace_errors_with_and_without_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
