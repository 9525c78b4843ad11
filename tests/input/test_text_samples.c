/* Samples and their call chains in `perf script` text. */
#include "input/perf_text/input.h"

#include "tests/support/model_text.h"
#include "tests/support/opened_text.h"
#include "tests/support/unit.h"

#define TICK(time) "server 7 " time ": 1000000 cpu-clock:\n"

static void test_a_call_chain_takes_only_its_own_frames(void **state)
{
    (void)state;
    struct opened opened =
        open_text("sh 7 0.000000100: 250000 cpu-clock:\n\tffffffff81000010 vfs_read+0x10 "
                  "([kernel.kallsyms])\n"
                  "bad news from perf\n"
                  "        2010 read+0x10 (/lib/libc.so)\n\t1010 main+0x10 (/a)\n"
                  "\tffffffffffffffff [unknown] ([unknown])\n\n"
                  "a new kind of heading\n\t3010 other+0x10 (/a)\n"
                  "sh 7 0.000000200: sched:sched_stat_runtime: comm=sh pid=7 runtime=1 [ns]\n");
    assert_string_equal(spans_of(&opened, 7), "main?{read?{vfs_read?}}");
    assert_string_equal(only_sample(&opened)->kernel->function->name, "vfs_read");
    assert_string_equal(only_sample(&opened)->user->function->module, "libc.so");
    assert_int_equal(opened.recording->model->sample_period_ns, 250000);
    assert_remark(&opened, "skipped 3 lines");
    close_text(&opened);
}

static void test_misses_are_marks(void **state)
{
    (void)state;
    static const char *const names[][2] = {{"branch-misses/period=50/u", "branch-misses"},
                                           {"cache-misses:u", "cache-misses"},
                                           {"cpu_core/cache-misses/", "cache-misses"}};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        char *text =
            xasprintf(AT(100) "50 %s:          0     7f0000001010 f+0x10 (/a)\n", names[i][0]);
        struct opened opened = open_text(text);
        assert_int_equal(only_sample(&opened)->kind, SAMPLE_MARK);
        assert_string_equal(only_sample(&opened)->event_name, names[i][1]);
        assert_string_equal(only_sample(&opened)->user->function->name, "f");
        close_text(&opened);
        free(text);
    }
}

static void test_the_last_sample_lasts_a_period(void **state)
{
    (void)state;
    struct opened opened = open_text(TICK("100.000000") STACK);
    assert_string_equal(spans_of(&opened, 7), "main?{parse?}");
    assert_int_equal(opened.recording->model->end_ns, 100 * NS_PER_S + NS_PER_MS);
    close_text(&opened);
}

static void test_a_chain_ends_before_junk_and_is_partial_without_an_entry(void **state)
{
    (void)state;
    static const struct {
        const char *outer_frames;
        const char *outermost;
        uint8_t flags;
    } cases[] = {
        {"\t401450 main+0x30 (/opt/server)\n\tf8458b48e5894855 [unknown] ([unknown])\n", "main", 0},
        {"\t401340 serve+0x20 (/opt/server)\n\tf8458b48e5894855 [unknown]\n", "serve",
         SAMPLE_PARTIAL},
        {"\t401340 serve+0x20 (/opt/server)\n\t7 [unknown] ([unknown])\n" STACK, "serve",
         SAMPLE_PARTIAL},
        {"\t401340 serve+0x20 (/opt/server)\n", "serve", SAMPLE_PARTIAL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *text = xasprintf(TICK("1.000000") "\t401210 parse+0x10 (/opt/server)\n%s",
                               cases[i].outer_frames);
        struct opened opened = open_text(text);
        const struct sample *sample = thread_in(&opened, 7)->samples.items;
        assert_null(sample->kernel);
        assert_string_equal(sample->user->function->name, "parse");
        assert_string_equal(sample->user->caller->function->name, cases[i].outermost);
        assert_null(sample->user->caller->caller);
        assert_int_equal(sample->flags, cases[i].flags);
        close_text(&opened);
        free(text);
    }
}

static void test_samples_without_times_are_spaced_evenly_in_each_thread(void **state)
{
    (void)state;
    struct opened opened = open_text("pool 1 7     250000 cpu-clock:\n" STACK "\n"
                                     "pool 2 8     250000 cpu-clock:\n" STACK "\n"
                                     "pool 1 7     250000 cpu-clock:\n" STACK "\n");
    const struct thread *thread = thread_in(&opened, 7);
    assert_string_equal(thread->name, "pool 1");
    assert_int_equal(thread->samples.count, 2);
    assert_int_equal(thread->samples.items[1].time_ns - thread->samples.items[0].time_ns, 250000);
    assert_true(opened.recording->model->lacks_times);
    close_text(&opened);
    assert_spans("server 7 cpu-clock:\n\t401210 parse (/opt/server)\n\t401450 main (/opt/server)\n",
                 "main?{parse?}", "spaced evenly");
    const char prose[] = "Chapter 3 notes: a bad idea\nand more\n";
    assert_false(text_detect((const uint8_t *)prose, strlen(prose)));
}

static void test_source_lines_registers_and_instructions_change_nothing(void **state)
{
    (void)state;
    assert_spans(
        TICK("1.000000") "\t1210 parse+0x10 (/opt/server)\n  parse.c:12\n"
                         "\t1300 serve+0x10 (/opt/server)\n  server[1300]\n"
                         "\t1450 main+0x30 (/opt/server)\n  ??:0 ilen: 0\n"
                         " ABI:2    AX:0x0    BX:0xc8000\n ilen: 2 insn: 74 17\n|119      {\n",
        "main?{serve?{parse?}}", NULL);
}

static void test_relative_times_and_deltas(void **state)
{
    (void)state;
    static const char *const texts[][2] = {{TICK("0.000000") STACK TICK("0.003000")
                                                STACK TICK("0.004000") STACK TICK("0.006000") STACK,
                                            NULL},
                                           {TICK("0.000000") STACK TICK("0.003000")
                                                STACK TICK("0.001000") STACK TICK("0.002000") STACK,
                                            "--deltatime"},
                                           {TICK("0.000000") STACK TICK("0.002000")
                                                STACK TICK("0.002000") STACK TICK("0.002000") STACK,
                                            "--deltatime"}};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct opened opened = open_text(texts[i][0]);
        const struct thread *thread = thread_in(&opened, 7);
        assert_int_equal(thread->samples.count, 4);
        assert_int_equal(thread->samples.items[3].time_ns, 6 * NS_PER_MS);
        assert_remark(&opened, texts[i][1]);
        close_text(&opened);
    }
}

static void test_off_cpu_totals_are_left_out(void **state)
{
    (void)state;
    assert_spans(TICK("1.000000") STACK "\nserver 7 18446744069.414584:  900000000 offcpu-time:\n"
                                        "\t401500 nap+0x10 (/opt/server)\n",
                 "main?{parse?}", "--off-cpu");
}

static void test_one_event_gives_the_ticks(void **state)
{
    (void)state;
    struct opened opened = open_text("a 7 1.000000: 5 instructions: 1020 f+0x20 (/a)\n"
                                     "a 7 1.000001: 5 cycles:u: 1020 f+0x20 (/a)\n");
    assert_int_equal(thread_in(&opened, 7)->samples.items[0].kind, SAMPLE_MARK);
    assert_int_equal(thread_in(&opened, 7)->samples.items[1].kind, SAMPLE_TICK);
    close_text(&opened);
}

static void test_a_tracepoint_is_a_mark_but_no_sample(void **state)
{
    (void)state;
    const char text[] = "app 7 [000] 1.000100: 1000 cpu-clock: 1020 main+0x20 (/app)\n"
                        "app 7 [000] 1.000200: net:netif_rx: dev=lo len=60\n";
    struct opened opened = open_bytes(text, strlen(text), NULL);
    assert_non_null(opened.recording);
    assert_int_equal(opened.recording->model->counts.samples, 1);
    close_text(&opened);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_call_chain_takes_only_its_own_frames),
        cmocka_unit_test(test_misses_are_marks),
        cmocka_unit_test(test_the_last_sample_lasts_a_period),
        cmocka_unit_test(test_a_chain_ends_before_junk_and_is_partial_without_an_entry),
        cmocka_unit_test(test_samples_without_times_are_spaced_evenly_in_each_thread),
        cmocka_unit_test(test_source_lines_registers_and_instructions_change_nothing),
        cmocka_unit_test(test_relative_times_and_deltas),
        cmocka_unit_test(test_off_cpu_totals_are_left_out),
        cmocka_unit_test(test_one_event_gives_the_ticks),
        cmocka_unit_test(test_a_tracepoint_is_a_mark_but_no_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
