#include "input/recording.h"

#include "input/input_file.h"
#include "input/perf_data/pt.h"
#include "tests/support/memory_capture.h"
#include "tests/support/model_text.h"
#include "tests/support/perf_bytes.h"
#include "tests/support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

#define FIELD(declaration, offset, size) \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:0;\n"

/* No kernel has this layout or these bits, so only the file's formats can explain them. */
static const char SWITCH_FORMAT[] = FIELD("pid_t next_pid", 8, 4) FIELD("pid_t prev_pid", 12, 4)
    FIELD("short prev_state", 16, 2) FIELD("__data_loc char[] prev_comm", 20, 4)
        FIELD("char next_comm[4]", 24, 4) "\nprint fmt: \"%s\", __print_flags(REC->prev_state, "
                                          "\"|\", { 0x40, \"S\" }, { 1, \"D\" })\n";
static const char WAKING_FORMAT[] = FIELD("int target_cpu", 8, 4) FIELD("pid_t pid", 12, 4);
enum {
    SWITCH = 1,
    WAKING,
    CLOCK
};
enum {
    STATE_R = 0,
    STATE_D = 1,
    STATE_S = 0x40
};

static struct remarks remarks;

static struct perf_bytes sched_file(void)
{
    struct perf_bytes file = {0};
    perf_bytes_tracepoint(&file, "sched_switch", SWITCH_FORMAT);
    perf_bytes_tracepoint(&file, "sched_waking", WAKING_FORMAT);
    perf_bytes_event(&file, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK,
                     USUAL_FIELDS | PERF_SAMPLE_CALLCHAIN);
    return file;
}

/* `tid` is the leaving task's id in perf's namespace. Tasks leave as "left" and come as "came". */
static void add_switch(struct perf_bytes *file, uint64_t time_ns, uint32_t tid, uint32_t root_tid,
                       uint32_t state, uint32_t next_root_tid)
{
    const uint32_t raw[] = {
        36, 0, root_tid, next_root_tid, root_tid, state, 28 | 5 << 16, 0x656d6163, 0x7466656c, 0};
    perf_bytes_sample(file, SWITCH, time_ns, 0, tid, raw, sizeof(raw));
}

static void add_waking(struct perf_bytes *file, uint64_t time_ns, uint32_t tid, uint32_t root_tid,
                       uint32_t woken_root_tid)
{
    const uint32_t raw[] = {20, 0, root_tid, 0, woken_root_tid, 0};
    perf_bytes_sample(file, WAKING, time_ns, 0, tid, raw, sizeof(raw));
}

static void add_fork(struct perf_bytes *file, uint64_t time_ns, uint32_t pid, uint32_t tid,
                     uint32_t parent)
{
    perf_bytes_sideband(file, PERF_RECORD_FORK, 0, time_ns, 0, parent,
                        WORDS(PAIR(pid, parent), PAIR(tid, parent), time_ns));
}

static void add_anonymous_code(struct perf_bytes *file, uint32_t pid, uint64_t address)
{
    perf_bytes_sideband(file, PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, 0, 0, pid,
                        WORDS(PAIR(pid, pid), address, 0x1000, 0, 0x6e6f6e612f2f /* //anon */));
}

static struct error refusal;

/* NULL if it is refused. */
static struct recording *open_bytes(struct buffer bytes, struct recording_options options)
{
    const int fd = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes.items, bytes.count), bytes.count);
    static struct notifier notifier;
    remarks = (struct remarks){0};
    notifier = remarks_notifier(&remarks);
    options.notifier = &notifier;
    struct recording *recording = NULL;
    if (!recording_open(fd, "input", &options, &recording, &refusal))
        assert_model_is_sound(recording->model);
    close(fd);
    return recording;
}

static struct recording *open_with(struct perf_bytes *file, struct recording_options options)
{
    struct buffer bytes = perf_bytes_as_file(file);
    struct recording *recording = open_bytes(bytes, options);
    assert_non_null(recording);
    vec_fini(&bytes);
    perf_bytes_fini(file);
    return recording;
}

static struct recording *open_file(struct perf_bytes *file)
{
    return open_with(file, (struct recording_options){0});
}

static void assert_refused(struct perf_bytes *file, const char *reason)
{
    struct buffer bytes = perf_bytes_as_file(file);
    assert_null(open_bytes(bytes, (struct recording_options){0}));
    assert_non_null(strstr(refusal.message, reason));
    vec_fini(&bytes);
    perf_bytes_fini(file);
}

static void tracepoints_are_read_by_the_files_formats(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    add_switch(&file, 101, 7, 7, STATE_S, 8);
    add_waking(&file, 200, 8, 8, 7);
    add_switch(&file, 300, 8, 8, STATE_D, 7);
    add_switch(&file, 399, 7, 7, STATE_R, 9);
    struct recording *recording = open_file(&file);
    const struct model *model = recording->model;
    assert_states(thread_of(model, 7, 100), "100 run? 101 S 200 wait 300 run 399 preempted 400");
    assert_states(thread_of(model, 8, 100), "100 -? 101 run 300 D 400");
    assert_string_equal(thread_of(model, 7, 100)->name, "left");
    assert_string_equal(thread_of(model, 9, 100)->name, "came");
    assert_int_equal(remarks.count, 0);
    recording_free(recording);
}

static void payloads_get_the_ids_of_perfs_namespace(void **state)
{
    (void)state;
    for (int rounds = 0; rounds <= 3; rounds += 3) {
        struct perf_bytes file = sched_file();
        perf_bytes_sideband(&file, PERF_RECORD_COMM, 0, 0, 0, 7, WORDS(PAIR(7, 7), 0x656d6163));
        add_switch(&file, 101, 0, 500, STATE_S, 907);
        /* With these between, the id comes too late for a preview. */
        for (int round = 0; round < rounds; round++)
            perf_bytes_end_round(&file);
        add_switch(&file, 200, 7, 907, STATE_S, 908);
        add_switch(&file, 299, 8, 908, STATE_S, 500);
        struct recording *recording = open_file(&file);
        assert_sched_slices(recording->model, 0, "100:1073742324 101:7 200:8 299:1073742324");
        recording_free(recording);
    }
}

static void what_comes_before_the_first_switch_is_no_run_and_no_wait(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    add_fork(&file, 10, 7, 8, 7);
    add_switch(&file, 101, 7, 7, STATE_S, 0);
    add_switch(&file, 199, 0, 0, STATE_R, 8);
    struct recording *recording = open_file(&file);
    assert_states(thread_of(recording->model, 8, 100), "100 -? 199 run 200");
    recording_free(recording);
}

static void a_loss_reaches_back_to_its_rings_last_record(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    add_switch(&file, 101, 0, 0, STATE_R, 7);
    add_waking(&file, 150, 7, 7, 8);
    perf_bytes_sideband(&file, PERF_RECORD_LOST, 0, 400, 0, 8, WORDS(SWITCH, 12));
    perf_bytes_sample(&file, CLOCK, 300, 1, 9, WORDS(0));
    /* perf's own sum at the end includes those, and five that no ring reported. */
    perf_bytes_sideband(&file, PERF_RECORD_LOST_SAMPLES, 0, 0, 0, 0, WORDS(17));
    struct recording *recording = open_file(&file);
    const struct model *model = recording->model;
    assert_states(thread_of(model, 7, 100), "100 -? 101 run 150 lost 401");
    assert_int_equal(model->gaps.items[0].end_ns, 400);
    assert_int_equal(model->counts.lost_kernel_events, 17);
    recording_free(recording);
}

static void only_samples_of_counters_count_and_idle_ones_too(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    const uint64_t other = perf_bytes_tracepoint(&file, "sched_pi_setprio", "");
    perf_bytes_sample(&file, other, 100, 0, 7, WORDS(4));
    perf_bytes_sample(&file, CLOCK, 200, 0, 7, WORDS(0));
    perf_bytes_sample(&file, CLOCK, 200, 1, 0, WORDS(0));
    struct recording *recording = open_file(&file);
    assert_int_equal(recording->model->counts.samples, 2);
    assert_string_equal(thread_of(recording->model, 7, 100)->samples.items[0].event_name,
                        "sched:sched_pi_setprio");
    recording_free(recording);
}

static void a_threads_id_chooses_its_process(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    add_switch(&file, 100, 9, 9, STATE_S, 7);
    add_fork(&file, 200, 7, 8, 7);
    add_fork(&file, 300, 10, 10, 7);
    struct recording *recording = open_with(
        &file, (struct recording_options){.pids = (const uint32_t[]){8, 55}, .pid_count = 2});
    for (uint32_t tid = 7; tid <= 10; tid++)
        assert_int_equal(thread_of(recording->model, tid, 300)->is_target, tid <= 8);
    assert_int_equal(remarks.count, 1);
    assert_non_null(strstr(remarks.text, "no events of process 55"));
    recording_free(recording);
}

static void a_perf_map_names_anonymous_code(void **state)
{
    (void)state;
    char path[] = "/tmp/hybridtrace-map-XXXXXX";
    static const char text[] = "1000 20 JS:inner\n1020 20 JS:outer (a b)\n";
    const int fd = mkstemp(path);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    struct perf_bytes file = sched_file();
    add_anonymous_code(&file, 7, 0x1000);
    /* The return address is just past its caller's end. */
    perf_bytes_sample(&file, CLOCK, 100, 0, 7,
                      WORDS(3, (uint64_t)PERF_CONTEXT_USER, 0x1010, 0x1040));
    struct recording *recording = open_with(&file, (struct recording_options){.perf_map = path});
    const struct stack *stack = thread_of(recording->model, 7, 100)->samples.items[0].user;
    assert_string_equal(stack->function->name, "JS:inner");
    assert_string_equal(stack->caller->function->name, "JS:outer (a b)");
    recording_free(recording);
    unlink(path);
    close(fd);
}

/* The mappings replace each other, so they count towards the limit without taking the memory. */
static void forks_cannot_multiply_mappings_without_end(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    add_switch(&file, 1, 0, 0, STATE_R, 7);
    for (uint32_t i = 0; i < 8000; i++)
        add_anonymous_code(&file, 7, 0x1000);
    for (uint32_t i = 0; i < 3000; i++)
        add_fork(&file, 100 + i, 100 + i, 100 + i, 7);
    assert_refused(&file, "more than 16 million mappings");
}

/* The sample has the context -640 and a cookie, and a record of type 22 has the user's frames. */
static void deferred_call_chains_are_left_out_with_a_warning(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    add_anonymous_code(&file, 7, 0x1000);
    perf_bytes_sample(&file, CLOCK, 100, 0, 7, WORDS(2, (uint64_t)-640, 0x1010));
    perf_bytes_sideband(&file, 22, 0, 110, 0, 7, WORDS(0x1010, 1, 0x1020));
    struct recording *recording = open_file(&file);
    assert_int_equal(recording->model->counts.samples, 1);
    assert_non_null(strstr(remarks.text, "deferred call chains"));
    recording_free(recording);
}

static void without_switches_a_child_is_never_runnable(void **state)
{
    (void)state;
    struct perf_bytes file = {0};
    const uint64_t clock =
        perf_bytes_event(&file, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, USUAL_FIELDS);
    add_fork(&file, 100, 8, 8, 7);
    perf_bytes_sample(&file, clock, 200, 0, 8, NULL, 0);
    perf_bytes_sideband(&file, PERF_RECORD_EXIT, 0, 300, 0, 8, WORDS(PAIR(8, 7), PAIR(8, 7), 300));
    /* One of the totals that --off-cpu appends. */
    perf_bytes_sample(&file, clock, 0xffffffff00000000, 0, 8, NULL, 0);
    struct recording *recording = open_file(&file);
    assert_states(thread_of(recording->model, 8, 100), "100 - 300 dead");
    assert_int_equal(recording->model->end_ns, 200 + recording->model->sample_period_ns);
    assert_int_equal(recording->model->counts.samples, 1);
    assert_non_null(strstr(remarks.text, "--off-cpu"));
    recording_free(recording);
}

static void samples_without_times_are_spaced_by_their_period(void **state)
{
    (void)state;
    struct perf_bytes file = {0};
    perf_bytes_event(&file, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK,
                     PERF_SAMPLE_IP | PERF_SAMPLE_TID);
    file.events.items[0].sample_period = 500;
    for (int i = 0; i < 3; i++)
        perf_bytes_record(&file, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
                          WORDS(0x1010, PAIR(7, 7)));
    struct recording *recording = open_file(&file);
    assert_int_equal(thread_of(recording->model, 7, 1)->samples.count, 3);
    assert_int_equal(recording->model->end_ns - recording->model->start_ns, 1500);
    assert_non_null(strstr(remarks.text, "spaced evenly"));
    recording_free(recording);
}

/* CPU 0's ring is copied first. The cut takes CPU 1's record of 7 getting its CPU back. */
static void a_cut_file_ends_where_its_first_cpu_does(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    const uint32_t preemption[] = {36,           0,          7,          8, 7, STATE_R,
                                   28 | 5 << 16, 0x656d6163, 0x7466656c, 0};
    perf_bytes_sample(&file, SWITCH, 101, 1, 7, preemption, sizeof(preemption));
    perf_bytes_sample(&file, CLOCK, 150, 1, 8, WORDS(0));
    perf_bytes_end_round(&file);
    add_switch(&file, 200, 0, 0, STATE_R, 9);
    add_switch(&file, 899, 9, 9, STATE_S, 0);
    perf_bytes_sample(&file, CLOCK, 155, 1, 8, WORDS(0));
    perf_bytes_sample(&file, SWITCH, 160, 1, 8, preemption, sizeof(preemption));
    struct buffer bytes = perf_bytes_as_pipe(&file);
    bytes.count -= 10;
    struct recording *recording = open_bytes(bytes, (struct recording_options){0});
    assert_states(thread_of(recording->model, 7, 100), "100 run? 101 preempted 156");
    assert_non_null(strstr(remarks.text, "left out the last 744 ns"));
    recording_free(recording);
    vec_fini(&bytes);
    perf_bytes_fini(&file);
}

static void an_interrupt_wakes_in_place_of_the_task_that_it_lands_on(void **state)
{
    (void)state;
    static const uint32_t contexts[][2] = {
        {0, CONTEXT_TASK}, {0x08, CONTEXT_IRQ}, {0x10, CONTEXT_SOFTIRQ}};
    for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
        struct perf_bytes file = sched_file();
        add_switch(&file, 101, 7, 7, STATE_S, 8);
        const uint32_t raw[] = {20, contexts[i][0] << 16, 8, 0, 7, 0};
        perf_bytes_sample(&file, WAKING, 200, 0, 8, raw, sizeof(raw));
        struct recording *recording = open_file(&file);
        assert_int_equal(thread_interval_at(thread_of(recording->model, 7, 100), 150)->context,
                         contexts[i][1]);
        assert_false(recording->model->lacks_wake_context);
        recording_free(recording);
    }
}

static void the_parent_of_perfs_command_is_the_tracer(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    add_fork(&file, 0, 8, 8, 7);
    perf_bytes_sideband(&file, PERF_RECORD_COMM, 0, 0, 0, 8,
                        WORDS(PAIR(8, 8), 0x6578652d66726570, 'c' /* perf-exec */));
    add_switch(&file, 101, 7, 7, STATE_S, 8);
    struct recording *recording = open_file(&file);
    assert_true(thread_of(recording->model, 7, 100)->is_tracer);
    assert_false(thread_of(recording->model, 8, 100)->is_tracer);
    recording_free(recording);
}

static void a_format_over_the_limit_is_refused(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    char *format = xasprintf("%*s", (int)MIB, "");
    perf_bytes_tracepoint(&file, "sched_long", format);
    free(format);
    add_switch(&file, 1, 0, 0, STATE_R, 7);
    assert_refused(&file, "format of over 1 MiB");
}

static void any_damaged_byte_gives_a_sound_model_or_an_error(void **state)
{
    (void)state;
    struct perf_bytes file = sched_file();
    perf_bytes_record(&file, PERF_TOOL_AUXTRACE_INFO, 0,
                      WORDS(1, 8, 10, 1024, 0, 1, 0, 0, 1, 1, 1));
    add_anonymous_code(&file, 7, 0x1000);
    add_switch(&file, 100, 7, 907, STATE_S, 8);
    add_fork(&file, 150, 9, 9, 8);
    add_waking(&file, 200, 8, 908, 907);
    perf_bytes_sideband(&file, PERF_RECORD_LOST, 0, 250, 0, 8, WORDS(SWITCH, 12));
    perf_bytes_sideband(&file, PERF_RECORD_SWITCH, 0, 260, 0, 7, NULL, 0);
    perf_bytes_sample(&file, CLOCK, 300, 0, 7, WORDS(2, (uint64_t)PERF_CONTEXT_USER, 0x1010));
    for (uint64_t i = 0; i < 2; i++) {
        perf_bytes_record(&file, PERF_TOOL_AUXTRACE, 0, WORDS(32, 32 * i, 400, 0, 0));
        buffer_bytes(&file.records,
                     WORDS(0x8202820282028202, 0x8202820282028202, 0xc819, 0x0123020199));
    }
    size_t opened = 0, tried = 0;
    for (int is_pipe = 0; is_pipe < 2; is_pipe++) {
        struct buffer bytes = is_pipe ? perf_bytes_as_pipe(&file) : perf_bytes_as_file(&file);
        for (size_t at = 8; at < bytes.count; at++) {
            const uint8_t kept = bytes.items[at];
            const uint8_t values[] = {is_pipe ? 0 : 0xff, (uint8_t)(is_pipe ? kept + 1 : kept ^ 8)};
            for (size_t i = 0; i < ARRAY_SIZE(values); i++, tried++) {
                bytes.items[at] = values[i];
                struct recording *recording = open_bytes(bytes, (struct recording_options){0});
                opened += recording != NULL;
                recording_free(recording);
            }
            bytes.items[at] = kept;
        }
        vec_fini(&bytes);
    }
    assert_in_range(opened, tried / 2, tried - 1);
    perf_bytes_fini(&file);
}

static void the_pt_clock_is_perfs_to_the_nanosecond(void **state)
{
    (void)state;
    static const uint64_t machines[][4] = {
        {31, 1789569706, 18446744041015200657U, 0xbc4cbefc32},
        {31, 1076264588, 18433473881008870804U, 0x8fb5211bfd44d6},
        {10, 341, 5000, 100},
        {0, 1, 0, 1000}};
    for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
        const uint64_t shift = machines[i][0], mult = machines[i][1], zero_ns = machines[i][2];
        struct clock_map clock = {0};
        perf_pt_clock(&clock, shift, (uint32_t)mult, zero_ns, machines[i][3]);
        for (uint64_t step = 0; step < 10000; step++) {
            /* As perf_event_open(2) gives it. */
            const uint64_t tsc = machines[i][3] + step * step * 1009;
            const uint64_t rest = tsc & ((UINT64_C(1) << shift) - 1);
            assert_int_equal(clock_map_to_ns(&clock, tsc),
                             zero_ns + (tsc >> shift) * mult + (rest * mult >> shift));
        }
        clock_map_fini(&clock);
    }
}

static void a_foreign_file_is_named(void **state)
{
    (void)state;
    static const char *const kinds[][2] = {{"\177ELF\2\1", "ELF program"},
                                           {"\x1f\x8b\x08", "gzip"},
                                           {"\x28\xb5\x2f\xfd", "zstd"},
                                           {"PERFI", "cut off"},
                                           {" {\"traceEvents\"", "JSON"},
                                           {"Dear all,\n", "text"},
                                           {"\1\2\3", "binary"},
                                           {"\x02\x82\x02\x82\x02\x82\x02\x82", "raw Intel PT"},
                                           {"\x17\x08\x44tracing", "trace-cmd"}};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        assert_non_null(strstr(input_file_guess((const uint8_t *)kinds[i][0], strlen(kinds[i][0])),
                               kinds[i][1]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tracepoints_are_read_by_the_files_formats),
        cmocka_unit_test(payloads_get_the_ids_of_perfs_namespace),
        cmocka_unit_test(what_comes_before_the_first_switch_is_no_run_and_no_wait),
        cmocka_unit_test(a_loss_reaches_back_to_its_rings_last_record),
        cmocka_unit_test(only_samples_of_counters_count_and_idle_ones_too),
        cmocka_unit_test(a_threads_id_chooses_its_process),
        cmocka_unit_test(a_perf_map_names_anonymous_code),
        cmocka_unit_test(forks_cannot_multiply_mappings_without_end),
        cmocka_unit_test(deferred_call_chains_are_left_out_with_a_warning),
        cmocka_unit_test(a_format_over_the_limit_is_refused),
        cmocka_unit_test(any_damaged_byte_gives_a_sound_model_or_an_error),
        cmocka_unit_test(the_pt_clock_is_perfs_to_the_nanosecond),
        cmocka_unit_test(a_foreign_file_is_named),
        cmocka_unit_test(without_switches_a_child_is_never_runnable),
        cmocka_unit_test(samples_without_times_are_spaced_by_their_period),
        cmocka_unit_test(a_cut_file_ends_where_its_first_cpu_does),
        cmocka_unit_test(an_interrupt_wakes_in_place_of_the_task_that_it_lands_on),
        cmocka_unit_test(the_parent_of_perfs_command_is_the_tracer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
