#include "input/perf_text/input.h"

#include "input/perf_text/lines.h"
#include "input/recording.h"
#include "tests/support/memory_capture.h"
#include "tests/support/model_text.h"
#include "tests/support/span_log.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Of thread 7, with a time of three digits in nanoseconds. */
#define AT(time) "5/7 0.000000" #time ": "
#define NOWHERE "0 [unknown]"
#define ERROR_LINE " instruction trace error type 1 "

#define CALLS                                                                                      \
    AT(100)                                                                                        \
    "tr strt " NOWHERE " => 1000 main+0x0\n" AT(110) "call 1010 main+0x10 => 2000 parse+0x0\n" AT( \
        120) "jcc 2004 parse+0x4 => 2008 parse+0x8\n" AT(130) "return 2010 parse+0x10 => 1015 "    \
                                                              "main+0x15\n"

#define SCHEDULE                                                                           \
    "a b 7 [000] 0.000000100: raw_syscalls:sys_enter: NR 0 (3, 7ffc0, 10, 0, 0, 0)\n"      \
    "a b 7 [000] 0.000000200: sched:sched_switch: prev_comm=a b prev_pid=7 prev_prio=120 " \
    "prev_state=S ==> next_comm=c next_pid=8 next_prio=120\n"                              \
    "\tffffffff81000010 schedule+0x10 ([kernel.kallsyms])\n\t1010 main+0x10 (/a)\n\n"      \
    "c 8 [000] 0.000000300: sched:sched_waking: comm=a b pid=7 prio=120 target_cpu=000\n"  \
    "c 8 [000] 0.000000400: sched:sched_switch: prev_comm=c prev_pid=8 prev_prio=120 "     \
    "prev_state=R+ ==> next_comm=a b next_pid=7 next_prio=120\n"                           \
    "a b 7 [000] 0.000000500: raw_syscalls:sys_exit: NR 0 = -11\n"

struct opened {
    struct recording *recording; /* NULL if it was refused */
    struct remarks remarks;
    struct error error;
    struct span_log *log;
    struct call_counts counts;
};

static struct opened open_bytes(const void *bytes, size_t size_bytes, const char *perf_map)
{
    struct opened opened = {.log = span_log_new()};
    const struct notifier notifier = remarks_notifier(&opened.remarks);
    const struct recording_options options = {.notifier = &notifier, .perf_map = perf_map};
    const int fd = memfd_create("text", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size_bytes), size_bytes);
    recording_open(fd, "text", &options, &opened.recording, &opened.error);
    close(fd);
    const struct recording *recording = opened.recording;
    if (recording)
        spans_generate(&(struct span_inputs){.model = recording->model,
                                             .functions = recording->functions,
                                             .branches = &recording->branches},
                       &opened.log->sink, &opened.counts);
    return opened;
}

static struct opened open_text(const char *text)
{
    const struct opened opened = open_bytes(text, strlen(text), NULL);
    assert_non_null(opened.recording);
    return opened;
}

static void close_text(struct opened *opened)
{
    span_log_free(opened->log);
    recording_free(opened->recording);
}

static const char *spans_of(const struct opened *opened, uint32_t tid)
{
    return span_log_text(opened->log, model_find_thread(opened->recording->model, tid, 0));
}

static void assert_remark(const struct opened *opened, const char *words)
{
    if (opened->remarks.count != (words != NULL) || (words && !strstr(opened->remarks.text, words)))
        fail_msg("wanted \"%s\", not \"%s\"", words ? words : "", opened->remarks.text);
}

/* `remark` is NULL if there must be none. */
static void assert_spans(const char *text, const char *expected, const char *remark)
{
    struct opened opened = open_text(text);
    assert_string_equal(spans_of(&opened, 7), expected);
    assert_remark(&opened, remark);
    close_text(&opened);
}

static void test_calls_and_tail_calls(void **state)
{
    (void)state;
    assert_spans(
        CALLS AT(140) "call 1020 main+0x20 => 3000 f+0x0\n" AT(
            150) "jmp 3004 f+0x4 => 4000 g+0x0\n" AT(160) "jcc 4004 g+0x4 => 9000 "
                                                          "g.cold+0x0\n" AT(170) "return 9004 "
                                                                                 "g.cold+0x4 "
                                                                                 "=> 1025 "
                                                                                 "main+0x25\n",
        "~main{parse f g}", NULL);
}

static void test_the_kernel_nests_in_what_entered_it(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"syscall", "sysret"}, {"int", "iret"}, {"hw int", "iret"}};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        char *text = xasprintf(
            CALLS AT(140) "%s 1020 main+0x20 => ffffffff81000000 entry+0x0\n" AT(
                150) "%s ffffffff81000010 entry+0x10 => 1022 main+0x22\n" AT(160) "call 1030 "
                                                                                  "main+0x30 => "
                                                                                  "3000 f+0x0\n",
            pairs[i][0], pairs[i][1]);
        assert_spans(text, "~main{parse entry f}", NULL);
        free(text);
    }
}

static void test_frames_outlast_a_pause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"tr end", "tr strt", "~main{parse f{[in the kernel] g}}"},
        {"tr end  async", "tr strt jmp", "~main{parse f{[in the kernel] g}}"},
        {"tr end  syscall", "tr strt", "~main{parse f{[syscall] g}}"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *text = xasprintf(CALLS AT(140) "call 1020 main+0x20 => 3000 f+0x0\n" AT(
                                   150) "%s 3004 f+0x4 => " NOWHERE
                                        "\n" AT(160) "%s " NOWHERE " => 3006 f+0x6\n" AT(
                                            170) "call 3010 f+0x10 => 4000 g+0x0\n",
                               cases[i][0], cases[i][1]);
        assert_spans(text, cases[i][2], NULL);
        free(text);
    }
}

static void test_branches_out_of_traced_code(void **state)
{
    (void)state;
    struct opened opened = open_text(CALLS AT(
        140) "tr end  call 1020 main+0x20 => " NOWHERE
             "\n" AT(150) "tr strt tr end " NOWHERE " => 1025 main+0x25\n" AT(
                 160) "tr strt " NOWHERE
                      " => 1025 main+0x25\n" AT(170) "call 1030 main+0x30 => 3000 f+0x0\n" AT(
                          180) "tr end  return 3004 f+0x4 => " NOWHERE "\n");
    assert_int_equal(opened.counts.calls, 3);
    assert_string_equal(spans_of(&opened, 7), "~main{parse [in the kernel] f}");
    assert_remark(&opened, NULL);
    close_text(&opened);
}

static void test_an_aborted_transaction_leaves_its_calls(void **state)
{
    (void)state;
    assert_spans(CALLS AT(140) "call (x) 1020 main+0x20 => 3000 f+0x0\n" AT(
                     150) "tx abrt 3004 f+0x4 => 1040 main+0x40\n" AT(160) "call 1050 main+0x50 => "
                                                                           "4000 g+0x0\n",
                 "~main{parse f g}", NULL);
}

static void test_calls_are_guessed_without_flags(void **state)
{
    (void)state;
    assert_spans("sh 7 0.000000100: 1 branches:u: 1010 main+0x10 (/a) => 2000 f+0x0 (/a)\n"
                 "sh 7 0.000000110: 1 branches:u: 2004 f+0x4 (/a) => 1015 main+0x15 (/a)\n"
                 "sh 7 0.000000120: 1 branches:u: 1020 main+0x20 (/a) => 3000 g+0x0 (/a)\n",
                 "~main{f g}", "-F +flags");
}

static void test_trace_errors_are_gaps(void **state)
{
    (void)state;
    static const struct {
        const char *fields, *reason;
        uint64_t losses;
    } cases[] = {
        {"time 0.000000140 cpu 0 pid 5 tid 7 ip 0x1 code 7: Overflow packet", "PT overflow", 1},
        {"cpu -1 pid -1 tid -1 ip 0 code 8: Lost trace data", "PT data lost: the ring was full", 1},
        {"cpu 0 pid 5 tid 7 ip 0x1 code 6: No match", "PT decode error: No match", 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *text =
            xasprintf(CALLS ERROR_LINE
                      "%s\n" AT(200) "tr strt " NOWHERE
                                     " => 3004 f+0x4\n" AT(210) "call 3010 f+0x10 => 4000 g+0x0\n",
                      cases[i].fields);
        char *expected = xasprintf("~main{parse} <%s> ~f{g}", cases[i].reason);
        struct opened opened = open_text(text);
        assert_string_equal(spans_of(&opened, 7), expected);
        assert_int_equal(opened.counts.decode_errors, 1);
        assert_int_equal(opened.counts.pt_gaps, cases[i].losses);
        assert_remark(&opened, NULL);
        close_text(&opened);
        free(expected);
        free(text);
    }
}

static void test_comments_blanks_and_psb_change_nothing(void **state)
{
    (void)state;
    assert_spans(
        "\xef\xbb\xbf# ========\r\n# captured on : 1 2.5: x\r\n#\r\n\r\n" CALLS "\n  \n"
        "# " AT(
            131) "call 1010 main+0x10 => 2000 no+0x0\n"
                 "#" AT(132) "call 1010 main+0x10 => 2000 no+0x0\n" AT(
                     133) "1 psb: psb offs: 0x1000 0 1015 main+0x15\n" AT(134) "psb offs: 0x2000 0 "
                                                                               "1015 "
                                                                               "main+0x15\n" AT(
                                                                                   140) "call 1020 "
                                                                                        "main+0x20 "
                                                                                        "=> 3000 "
                                                                                        "f+0x0\r\n",
        "~main{parse f}", NULL);
}

static void test_strange_lines_are_counted_and_the_first_is_shown(void **state)
{
    (void)state;
    assert_spans(CALLS "\n" AT(135) "1 branches: warp\033 1 a => 2 b\n"
                                    "Warning:\n" AT(136) "warp 1 a => 2 b\n" AT(
                                        140) "call 1020 main+0x20 => 3000 f+0x0\n",
                 "~main{parse f}",
                 "skipped 3 lines that were not understood; the first is line 6: " AT(
                     135) "1 branches: warp\\x1b 1");
}

static const struct sample *only_sample(const struct opened *opened)
{
    const struct thread *thread = thread_of(opened->recording->model, 7, 100);
    assert_int_equal(thread->samples.count, 1);
    return thread->samples.items;
}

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

static void test_a_perf_map_names_what_perf_did_not(void **state)
{
    (void)state;
    char path[] = "/tmp/hybridtrace-map-XXXXXX";
    const int fd = mkstemp(path);
    dprintf(fd, "5000 100 JS:*run a.js:1\n");
    close(fd);
    const char text[] =
        CALLS AT(140) "call 1020 main+0x20 => 5000 [unknown] (/tmp/perf-5.map)\n" AT(
            150) "call 5010 [unknown] (/tmp/perf-5.map) => 5020 [unknown] (/lib/b.so)\n";
    struct opened opened = open_bytes(text, strlen(text), path);
    unlink(path);
    assert_non_null(opened.recording);
    assert_string_equal(spans_of(&opened, 7), "~main{parse JS:*run a.js:1{b.so@0x5020}}");
    close_text(&opened);
}

static void assert_schedule(const char *text)
{
    struct opened opened = open_text(text);
    const struct thread *thread = thread_of(opened.recording->model, 7, 100);
    assert_string_equal(thread->name, "a b");
    assert_states(thread, "100 run? 200 S 300 wait 400 run 500");
    assert_syscalls(thread, "0:100-500=-11");
    assert_int_equal(thread->syscalls.items[0].args[2], 16);
    assert_string_equal(only_sample(&opened)->user->function->name, "main");
    assert_remark(&opened, NULL);
    close_text(&opened);
}

static void test_tracepoints_in_the_kernels_words_and_in_perfs(void **state)
{
    (void)state;
    assert_schedule(SCHEDULE);
    assert_schedule("a b 7 [000] 0.000000100: syscalls:sys_enter_read: fd: 0x00000003, buf: "
                    "0x7ffc0, count: 0x00000010\n"
                    "a b 7 [000] 0.000000200: sched:sched_switch: a b:7 [120] S ==> c:8 [120]\n"
                    "\t1010 main+0x10 (/a)\n\n"
                    "c 8 [000] 0.000000300: sched:sched_wakeup: a b:7 [120] success=1 CPU:000\n"
                    "c 8 [000] 0.000000350: sched:sched_stat_runtime: comm=c pid=8 runtime=1 [ns]\n"
                    "c 8 [000] 0.000000400: sched:sched_switch: c:8 [120] R ==> a b:7 [120]\n"
                    "a b 7 [000] 0.000000500: syscalls:sys_exit_read: 0xfffffffffffffff5\n");
}

static void test_a_thread_in_a_pid_namespace_is_one_thread(void **state)
{
    (void)state;
    struct opened opened =
        open_text("x 0 [000] 0.000000100: sched:sched_switch: x:900 [120] S ==> sh:907 [120]\n"
                  "sh 7 [000] 0.000000200: raw_syscalls:sys_enter: NR 0 (3, 0, 0, 0, 0, 0)\n"
                  "sh 7 [000] 0.000000300: sched:sched_switch: sh:907 [120] S ==> x:900 [120]\n"
                  "sh 7 [000] 0.000000400: raw_syscalls:sys_exit: NR 0 = 1\n");
    const struct model *model = opened.recording->model;
    assert_syscalls(thread_of(model, 7, 100), "0:200-400=1");
    assert_syscalls(thread_of(model, 900 | FOREIGN_ID_BASE, 100), "");
    assert_int_equal(model_find_thread(model, 907 | FOREIGN_ID_BASE, 100), THREAD_NONE);
    close_text(&opened);
}

static void test_perfs_own_records(void **state)
{
    (void)state;
    struct opened opened =
        open_text("sh 7 0.000000100: PERF_RECORD_COMM exec: sh:5/7\n"
                  "sh 7 0.000000100: PERF_RECORD_SWITCH IN\n"
                  "sh 7 0.000000200: PERF_RECORD_SWITCH OUT preempt\n"
                  "sh 7 0.000000300: PERF_RECORD_SWITCH IN\n"
                  "sh 7 0.000000400: PERF_RECORD_LOST lost 12\nPERF_RECORD_FINISHED_ROUND\n");
    const struct model *model = opened.recording->model;
    assert_int_equal(thread_of(model, 7, 100)->pid, 5);
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 250)->state, THREAD_RUNNABLE);
    assert_int_equal(model->counts.lost_kernel_events, 12);
    assert_remark(&opened, NULL);
    close_text(&opened);
}

#define TICK(time) "server 7 " time ": 1000000 cpu-clock:\n"
#define STACK "\t401210 parse+0x10 (/opt/server)\n\t401450 main+0x30 (/opt/server)\n"
#define SWITCH(cpu, time, prev, state, next)                                                      \
    "t " #prev " [00" #cpu "] 0.000000" #time ": sched:sched_switch: prev_comm=t prev_pid=" #prev \
    " prev_prio=120 prev_state=" state " ==> next_comm=t next_pid=" #next " next_prio=120\n"
#define WAKE(event, time, waker, woken, cpu)                                          \
    "t " #waker " [000] 0.000000" #time ": sched:sched_" event ": comm=t pid=" #woken \
    " prio=120 target_cpu=00" #cpu "\n"
#define KERNEL(name) "\tffffffff81000010 " name "+0x10 ([kernel.kallsyms])\n"

static const struct thread *thread_in(const struct opened *opened, uint32_t tid)
{
    return thread_of(opened->recording->model, tid, 0);
}

static void assert_text_states(const char *text, uint32_t tid, const char *expected)
{
    struct opened opened = open_text(text);
    assert_states(thread_in(&opened, tid), expected);
    close_text(&opened);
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

static void test_a_wake_ups_context_comes_from_its_call_chain(void **state)
{
    (void)state;
    static const struct {
        const char *frames;
        enum context_kind context;
    } cases[] = {
        {"", CONTEXT_TASK},
        {KERNEL("try_to_wake_up") KERNEL("futex_wake"), CONTEXT_TASK},
        {KERNEL("try_to_wake_up") KERNEL("hrtimer_interrupt") KERNEL("do_syscall_64"),
         CONTEXT_TIMER},
        {KERNEL("try_to_wake_up") KERNEL("handle_irq_event"), CONTEXT_IRQ},
        {KERNEL("try_to_wake_up") KERNEL("__do_softirq") KERNEL("common_interrupt"),
         CONTEXT_SOFTIRQ},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *text = xasprintf(SWITCH(0, 100, 7, "S", 8)
                                   WAKE("wakeup", 200, 8, 7, 0) "%s\n" SWITCH(0, 300, 8, "S", 7),
                               cases[i].frames);
        struct opened opened = open_text(text);
        assert_int_equal(thread_interval_at(thread_in(&opened, 7), 150)->context, cases[i].context);
        assert_int_equal(opened.recording->model->lacks_wake_context, !*cases[i].frames);
        assert_int_equal(thread_in(&opened, 8)->samples.count, *cases[i].frames != 0);
        close_text(&opened);
        free(text);
    }
}

static void test_a_wait_has_its_stack_in_a_pid_namespace_too(void **state)
{
    (void)state;
    struct opened opened = open_text(
        "a 7 [000] 0.000000200: sched:sched_switch: prev_comm=a prev_pid=907 prev_prio=120 "
        "prev_state=S ==> next_comm=swapper next_pid=0 next_prio=120\n" KERNEL(
            "perf_trace_sched_switch") KERNEL("schedule") STACK);
    assert_string_equal(thread_in(&opened, 7)->samples.items[0].kernel->function->name, "schedule");
    close_text(&opened);
}

static void test_a_wait_needs_switches_that_could_end_it(void **state)
{
    (void)state;
    /* No switches at all. */
    assert_text_states(WAKE("wakeup", 100, 8, 7, 0) WAKE("wakeup", 900, 8, 9, 0), 7, "100 -? 900");
    /* None on its CPU. */
    assert_text_states(SWITCH(0, 100, 7, "S", 8) WAKE("waking", 200, 8, 7, 1)
                           SWITCH(0, 900, 8, "S", 0),
                       7, "100 S 200 - 900");
    /* Its CPU goes idle, and another was not recorded. */
    assert_text_states(SWITCH(1, 100, 7, "R", 8) SWITCH(1, 200, 8, "S", 0)
                           SWITCH(1, 900, 0, "R", 9),
                       7, "100 - 900");
    /* It was woken for a CPU that is not known, and one was not recorded. */
    struct opened opened = open_text(WAKE("waking", 100, 8, 7, 0) SWITCH(1, 900, 0, "R", 7));
    assert_int_equal(thread_interval_at(thread_in(&opened, 7), 500)->state, THREAD_UNKNOWN);
    close_text(&opened);
    /* It is woken twice, so switches on a recorded CPU are missing. */
    assert_text_states(SWITCH(0, 100, 7, "S", 8) WAKE("waking", 200, 8, 7, 0)
                           WAKE("waking", 800, 8, 7, 0) SWITCH(0, 900, 8, "S", 7),
                       7, "100 S 200 lost 800 wait 900 run 900");
    /* Only the traced tasks' switches: 7 comes back unseen, and 50 leaves unseen. */
    static const char per_task[] =
        SWITCH(0, 100, 8, "S", 50) SWITCH(0, 200, 7, "R", 50) SWITCH(1, 900, 9, "S", 0);
    assert_text_states(per_task, 7, "100 -? 200 - 900");
    /* The same, where most switches are between traced tasks. */
    assert_text_states(SWITCH(0, 100, 8, "S", 9) SWITCH(0, 110, 9, "S", 8) SWITCH(0, 120, 8, "S", 9)
                           SWITCH(0, 130, 9, "S", 7) SWITCH(0, 200, 7, "R", 50)
                               SWITCH(0, 900, 9, "S", 0),
                       7, "100 -? 130 run 200 - 900");
    assert_text_states(per_task, 50, "100 - 200 - 900");
}

static void test_the_perf_that_starts_the_command_is_the_tracer(void **state)
{
    (void)state;
    struct opened opened = open_text(
        "perf 5 [000] 1.000100: sched:sched_waking: comm=other pid=6 prio=120 target_cpu=000\n"
        "perf 7 [000] 1.000200: sched:sched_waking: comm=perf-exec pid=8 prio=120 "
        "target_cpu=000\n");
    for (uint32_t tid = 5; tid <= 8; tid++)
        assert_int_equal(thread_in(&opened, tid)->is_tracer, tid == 7);
    close_text(&opened);
}

static void test_a_thread_that_execs_takes_its_leaders_id(void **state)
{
    (void)state;
    struct opened opened = open_text("sh 5 0.000000100: PERF_RECORD_FORK(5:7):(5:5)\n"
                                     "sh 7 0.000000200: PERF_RECORD_SWITCH IN\n"
                                     "sh 5 0.000000300: PERF_RECORD_EXIT(5:5):(1:1)\n"
                                     "ls 5 0.000000400: PERF_RECORD_COMM exec: ls:5/5\n"
                                     "ls 5 0.000000500: PERF_RECORD_SWITCH OUT\n"
                                     "ls 5 0.000000600: PERF_RECORD_SWITCH IN\n");
    const struct thread *thread = thread_of(opened.recording->model, 5, 450);
    assert_string_equal(thread->name, "ls");
    assert_states(thread, "100 wait 200 run 500 S 600 run 600");
    assert_int_equal(opened.recording->model->counts.switches, 1);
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

static void test_a_cut_anywhere_keeps_what_came_before(void **state)
{
    (void)state;
    const char text[] = CALLS AT(140) "call 1020 main+0x20 => 3000 last+0x0\n";
    for (size_t length = strlen(CALLS) + 1; length < strlen(text); length++) {
        struct opened opened = open_bytes(text, length, NULL);
        assert_non_null(opened.recording);
        assert_string_equal(spans_of(&opened, 7),
                            length + 1 == strlen(text) ? "~main{parse last}" : "~main{parse}");
        assert_int_equal(opened.recording->model->counts.samples, 0);
        assert_non_null(strstr(opened.remarks.text, "cut off"));
        close_text(&opened);
    }
}

static void test_text_without_events_is_refused(void **state)
{
    (void)state;
    const char text[] = "# ========\n# perf version : 6.1\nsh cycles: 1010 main\n";
    struct opened opened = open_bytes(text, strlen(text), NULL);
    assert_null(opened.recording);
    assert_non_null(strstr(opened.error.message, "the column tid, and time or event"));
    close_text(&opened);
}

/* Each would take hours if a parser looked back from every piece. */
static void test_long_lines_take_linear_time(void **state)
{
    (void)state;
    static const char *const pieces[] = {":", "1.1: ", " => ", "+0x", "(", ")", "a", "a:1 [", "\t"};
    static const char *const starts[] = {"", AT(135) "call 1 ", AT(135) "cycles: 1 ",
                                         AT(135) "sched:sched_switch: "};
    for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
        struct buffer text = {0};
        buffer_bytes(&text, CALLS, strlen(CALLS));
        for (size_t j = 0; j < ARRAY_SIZE(starts); j++) {
            buffer_bytes(&text, starts[j], strlen(starts[j]));
            for (size_t bytes = 0; bytes < TEXT_LINE_LIMIT_BYTES - KIB; bytes += strlen(pieces[i]))
                buffer_bytes(&text, pieces[i], strlen(pieces[i]));
            buffer_bytes(&text, "\n", 1);
        }
        struct opened opened = open_bytes(text.items, text.count, NULL);
        assert_int_equal(opened.counts.calls, 1);
        close_text(&opened);
        vec_fini(&text);
    }
}

static void test_a_line_over_the_limit_is_skipped(void **state)
{
    (void)state;
    char *text = xasprintf(CALLS AT(135) "call 1020 main+0x20 => 3000 f%0*d+0x0\n" AT(
                               140) "call 1020 main+0x20 => 4000 g+0x0\n",
                           (int)TEXT_LINE_LIMIT_BYTES, 0);
    assert_spans(text, "~main{parse <lost samples> g}", "it is line 5");
    free(text);
}

static void test_the_frames_of_a_lost_line_go_to_no_other_sample(void **state)
{
    (void)state;
    char *text =
        xasprintf(AT(100) "1 cycles:\n\t1010 main+0x10 (/a)\n\n" AT(110) "1 cycles: %0*d\n"
                                                                         "\t2010 other+0x10 (/a)\n",
                  (int)TEXT_LINE_LIMIT_BYTES, 0);
    struct opened opened = open_text(text);
    const struct thread *thread = thread_of(opened.recording->model, 7, 100);
    assert_int_equal(thread->samples.count, 1);
    assert_string_equal(thread->samples.items[0].user->function->name, "main");
    assert_null(thread->samples.items[0].user->caller);
    assert_int_equal(opened.recording->model->counts.lost_samples, 1);
    close_text(&opened);
    free(text);
}

static void test_too_many_names_are_refused(void **state)
{
    (void)state;
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    for (int i = 0; i < 11000; i++)
        fprintf(out, AT(100) "1 event%d: 1010 main+0x10\n", i);
    fclose(out);
    struct opened opened = open_bytes(text, length, NULL);
    assert_null(opened.recording);
    assert_non_null(strstr(opened.error.message, "more than 10,000 kinds of event"));
    assert_non_null(strstr(opened.error.message, "before line 10001"));
    close_text(&opened);
    free(text);
}

static void test_damage_to_any_byte_leaves_a_sound_model(void **state)
{
    (void)state;
    char text[] = CALLS ERROR_LINE "time 0.000000140 cpu 0 pid 5 tid 7 ip 0x1 code 7: O\n" SCHEDULE;
    static const char replacements[] = {'\0', '\n', ' ', '9'};
    for (size_t i = 0; i < sizeof(text) - 1; i++) {
        const char original = text[i];
        for (size_t j = 0; j < sizeof(replacements); j++) {
            text[i] = replacements[j];
            struct opened opened = open_bytes(text, sizeof(text) - 1, NULL);
            if (opened.recording)
                assert_model_is_sound(opened.recording->model);
            else
                assert_true(!text[i] && i < strcspn(CALLS, "\n") + 1);
            close_text(&opened);
        }
        text[i] = original;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_and_tail_calls),
        cmocka_unit_test(test_the_kernel_nests_in_what_entered_it),
        cmocka_unit_test(test_frames_outlast_a_pause),
        cmocka_unit_test(test_branches_out_of_traced_code),
        cmocka_unit_test(test_an_aborted_transaction_leaves_its_calls),
        cmocka_unit_test(test_calls_are_guessed_without_flags),
        cmocka_unit_test(test_trace_errors_are_gaps),
        cmocka_unit_test(test_comments_blanks_and_psb_change_nothing),
        cmocka_unit_test(test_strange_lines_are_counted_and_the_first_is_shown),
        cmocka_unit_test(test_a_call_chain_takes_only_its_own_frames),
        cmocka_unit_test(test_misses_are_marks),
        cmocka_unit_test(test_a_perf_map_names_what_perf_did_not),
        cmocka_unit_test(test_tracepoints_in_the_kernels_words_and_in_perfs),
        cmocka_unit_test(test_a_thread_in_a_pid_namespace_is_one_thread),
        cmocka_unit_test(test_perfs_own_records),
        cmocka_unit_test(test_a_tracepoint_is_a_mark_but_no_sample),
        cmocka_unit_test(test_a_cut_anywhere_keeps_what_came_before),
        cmocka_unit_test(test_text_without_events_is_refused),
        cmocka_unit_test(test_long_lines_take_linear_time),
        cmocka_unit_test(test_a_line_over_the_limit_is_skipped),
        cmocka_unit_test(test_the_frames_of_a_lost_line_go_to_no_other_sample),
        cmocka_unit_test(test_too_many_names_are_refused),
        cmocka_unit_test(test_damage_to_any_byte_leaves_a_sound_model),
        cmocka_unit_test(test_the_last_sample_lasts_a_period),
        cmocka_unit_test(test_a_chain_ends_before_junk_and_is_partial_without_an_entry),
        cmocka_unit_test(test_samples_without_times_are_spaced_evenly_in_each_thread),
        cmocka_unit_test(test_source_lines_registers_and_instructions_change_nothing),
        cmocka_unit_test(test_relative_times_and_deltas),
        cmocka_unit_test(test_off_cpu_totals_are_left_out),
        cmocka_unit_test(test_one_event_gives_the_ticks),
        cmocka_unit_test(test_a_wake_ups_context_comes_from_its_call_chain),
        cmocka_unit_test(test_a_wait_has_its_stack_in_a_pid_namespace_too),
        cmocka_unit_test(test_a_wait_needs_switches_that_could_end_it),
        cmocka_unit_test(test_the_perf_that_starts_the_command_is_the_tracer),
        cmocka_unit_test(test_a_thread_that_execs_takes_its_leaders_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
