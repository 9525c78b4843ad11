/* Scripted PT through the programs in fixtures/, all the way to spans. A tick is 1 ns. */
#include "spans/spans.h"
#include "symbols/export.h"
#include "tests/support/binaries.h"
#include "tests/support/events.h"
#include "tests/support/pt_script.h"
#include "tests/support/span_log.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <inttypes.h>

#define USER_TEXT 0x401000
#define USER_TEXT_OFFSET 0x1000
#define BPF_TEXT ((const void *)0xffffffffc0001000)
#define END_NS 9000000

enum {
    A = 7,
    B = 8,
    SYS_READ = 0
};

/* The output of nm for both programs. */
static char *labels;

struct fixture {
    struct function_table *functions;
    struct module_set *modules;
    struct module_set *recorder_modules;
    struct module *recorder_kernel;
    struct module_sink to_reader;
    struct model *model;
    struct buffer ring;
    struct span_log *log;
    struct call_counts counts;
};

static int build_programs(void **state)
{
    char *sources = realpath("tests/pt/fixtures", NULL);
    const int result = workshop_enter(state);
    workshop_run("gcc -nostdlib -static -Wl,-e0,-Ttext=%#x %s/user.s -o user && "
                 "gcc -nostdlib -static -Wl,-e0,-Ttext=0xffffffff81000000 %s/kernel.s -o kcore && "
                 "nm -n kcore | grep -v '[.]' >kallsyms",
                 USER_TEXT, sources, sources);
    labels = workshop_output("nm user kcore; echo");
    free(sources);
    return result;
}

static int remove_programs(void **state)
{
    free(labels);
    return workshop_leave(state);
}

static const void *at(const char *label)
{
    char *ending = xasprintf(" t %s\n", label);
    const char *found = strstr(labels, ending);
    free(ending);
    assert_non_null(found);
    return (const void *)(uintptr_t)strtoull(found - 16, NULL, 16);
}

static void import_record(void *modules, const void *bytes, size_t size_bytes)
{
    struct error error;
    assert_int_equal(module_set_import(modules, bytes, size_bytes, &error), 0);
}

static uint32_t add_module(struct module_set *set, enum module_kind kind, const char *file)
{
    char *path = workshop_path(file);
    const uint32_t id = module_set_add(set, &(struct module_identity){.kind = kind, .path = path});
    free(path);
    return id;
}

/* The kernel reaches the decoder as a recorder exports it. */
static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->functions = function_table_new();
    f->modules = module_set_new(f->functions, &(struct module_set_options){.without_lines = true});
    f->to_reader = (struct module_sink){import_record, f->modules};
    f->recorder_modules = module_set_new(NULL, NULL);
    f->recorder_kernel = module_set_get(f->recorder_modules,
                                        add_module(f->recorder_modules, MODULE_KERNEL, "kallsyms"));
    module_export_identity(f->recorder_kernel, &f->to_reader);
    struct kcore *kcore = NULL;
    struct map saved = {0};
    assert_int_equal(kcore_open("kcore", &kcore), 0);
    assert_true(module_export_kernel(f->recorder_kernel, kcore, true, &saved, &f->to_reader));
    kcore_close(kcore);
    map_fini(&saved);
    assert_int_equal(add_module(f->modules, MODULE_FILE, "user"), 2);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    if (f->log)
        span_log_free(f->log);
    vec_fini(&f->ring);
    model_free(f->model);
    module_set_free(f->modules);
    module_set_free(f->recorder_modules);
    function_table_free(f->functions);
    free(f);
    return 0;
}

/* A and B share a process, and A is on CPU 0 from the start. */
#define SCENE_FROM(f, start_ns, ...)                                                        \
    ((f)->model = MODEL(start_ns, END_NS, ev_target(0, A, A, "a"), ev_target(0, A, B, "b"), \
                        ev_map(0, A, USER_TEXT, 4096, USER_TEXT_OFFSET, 2),                 \
                        ev_switch(start_ns, 0, 0, THREAD_RUNNABLE, A), __VA_ARGS__))
#define SCENE(f, ...) SCENE_FROM(f, 1, __VA_ARGS__)
#define NOTHING ev_task(0, 9, 9, "other")
#define READ(start_ns, end_ns) \
    ev_enter(start_ns, 0, A, SYS_READ, 0), ev_return(end_ns, 0, A, SYS_READ, 0)

static void add_piece(struct pt_data *pt, const struct buffer *ring, size_t from, size_t to,
                      uint16_t flags)
{
    *vec_add(&pt->pieces) = (struct pt_piece){.bytes = ring->items + from,
                                              .size_bytes = to - from,
                                              .reference_tsc = END_NS,
                                              .flags = flags};
}

/* The ring was full after `lost_at` bytes, unless that is 0. Both engines must agree. */
static void decode_with_loss(struct fixture *f, size_t lost_at)
{
    struct pt_data pt = {.setup = {.user = true, .kernel = true}};
    clock_map_add(&pt.clock, (struct clock_pair){1, 1});
    clock_map_add(&pt.clock, (struct clock_pair){1 + (1 << 30), 1 + (1 << 30)});
    if (lost_at)
        add_piece(&pt, &f->ring, 0, lost_at, PT_PIECE_FRESH | PT_PIECE_LOST_AFTER);
    add_piece(&pt, &f->ring, lost_at, f->ring.count, PT_PIECE_FRESH);
    struct span_log *reference = span_log_new();
    struct span_inputs inputs = {.model = f->model,
                                 .modules = f->modules,
                                 .functions = f->functions,
                                 .pt = &pt,
                                 .pt_options.decoder = PT_DECODER_LIBIPT};
    spans_generate(&inputs, &reference->sink, &f->counts);
    inputs.pt_options.decoder = PT_DECODER_AUTO;
    f->log = span_log_new();
    spans_generate(&inputs, &f->log->sink, &f->counts);
    for (thread_id thread = 0; thread < f->model->threads.count; thread++)
        assert_string_equal(span_log_timed_text(f->log, thread),
                            span_log_timed_text(reference, thread));
    span_log_free(reference);
    vec_fini(&pt.pieces);
    clock_map_fini(&pt.clock);
}

static const char *shape(struct fixture *f, uint32_t tid)
{
    if (!f->log)
        decode_with_loss(f, 0);
    return span_log_text(f->log, model_find_thread(f->model, tid, 0));
}

static uint64_t first_start_ns(const struct fixture *f, const char *name)
{
    vec_foreach(span, &f->log->spans)
        if (span->begin.category == SPAN_CALL && strcmp(span->begin.function->name, name) == 0)
            return span->begin.time_ns;
    return 0;
}

/* The targets of the next indirect branches and returns, none compressed, at one time. */
static void go(struct fixture *f, uint64_t tsc, const char *targets)
{
    script_tsc(&f->ring, tsc);
    char *list = xstrdup(targets);
    for (char *rest = list; rest;)
        script_tip(&f->ring, at(strsep(&rest, " ")));
    free(list);
}

static void interrupt(struct fixture *f, uint64_t tsc, const char *before, const char *vector)
{
    script_tsc(&f->ring, tsc);
    script_packet(&f->ring, (struct pt_packet){.type = ppt_fup,
                                               .payload.ip = {pt_ipc_full, (uintptr_t)at(before)}});
    script_tip(&f->ring, at(vector));
}

static void enter_by_syscall(struct fixture *f)
{
    script_psb(&f->ring, 100, at("main"));
    go(f, 1000, "entry_SYSCALL_64");
}

/* From the instruction after the syscall back into main. */
static void finish_in_user_code(struct fixture *f, uint64_t tsc)
{
    go(f, tsc, "outer.1 outer.2 main.1");
    script_interrupt(&f->ring, tsc + 100, at("main.1"));
}

#define UNDER_SYS(slices) "~main{outer{sys{" slices "} leaf}}"

static void a_syscall_stacks_on_the_user_frames_and_a_return_thunk_is_no_call(void **state)
{
    struct fixture *f = *state;
    SCENE(f, READ(1100, 1900));
    enter_by_syscall(f);
    go(f, 1200, "work entry_SYSCALL_64.1");
    go(f, 2000, "sys.1");
    finish_in_user_code(f, 2100);
    assert_string_equal(shape(f, A), UNDER_SYS("read{entry_SYSCALL_64{work}}"));
    assert_int_equal(f->counts.decode_errors, 0);
}

static void thunks_without_symbols_are_followed_and_data_is_not_copied(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    enter_by_syscall(f);
    go(f, 1100, "dispatch guarded copy guarded.1");
    script_tnt(&f->ring, "T");
    go(f, 1200, "guarded work guarded.1");
    script_tnt(&f->ring, "N");
    go(f, 1300, "copy dispatch.1 entry_SYSCALL_64.1 sys.1");
    finish_in_user_code(f, 2100);
    assert_string_equal(shape(f, A),
                        UNDER_SYS("entry_SYSCALL_64{dispatch{guarded{copy work} copy}}"));
    size_t size_bytes;
    assert_null(
        module_code(module_set_kernel(f->modules), (uintptr_t)at("thunk.data"), &size_bytes));
}

static void a_fault_and_the_interrupts_within_it_leave_every_frame_intact(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    script_psb(&f->ring, 100, at("main.1"));
    interrupt(f, 200, "leaf.1", "asm_page_fault");
    interrupt(f, 300, "work.1", "asm_timer");
    interrupt(f, 400, "__x86_return_thunk", "asm_timer");
    go(f, 500, "asm_timer.1 __x86_return_thunk asm_timer.1 work.1 asm_page_fault.1 leaf.1 main.2");
    script_interrupt(&f->ring, 600, at("main.2"));
    assert_string_equal(shape(f, A),
                        "~main{leaf{asm_page_fault{work{asm_timer{work{asm_timer{work}}}}}}}");
}

static void a_fault_that_the_kernel_fixes_up_elsewhere_keeps_the_user_frames(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    enter_by_syscall(f);
    go(f, 1100, "copy");
    interrupt(f, 1200, "copy.1", "asm_page_fault");
    go(f, 1300, "asm_page_fault.1 pt_start.1 entry_SYSCALL_64.1 sys.1");
    finish_in_user_code(f, 2100);
    assert_string_equal(shape(f, A),
                        UNDER_SYS("entry_SYSCALL_64{copy{asm_page_fault{work}} pt_start}"));
}

static void a_signal_handler_runs_on_top_of_what_it_interrupted(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    enter_by_syscall(f);
    go(f, 1100, "work entry_SYSCALL_64.1 handler restorer");
    go(f, 1500, "entry_SYSCALL_64 copy entry_SYSCALL_64.1 sys.1");
    finish_in_user_code(f, 2100);
    assert_string_equal(
        shape(f, A), UNDER_SYS("entry_SYSCALL_64{work} handler restorer{entry_SYSCALL_64{copy}}"));
}

#define A_SLEEPS_IN_READ(next_tid)                                                          \
    ev_enter(1100, 0, A, SYS_READ, 0), ev_switch(1000000, 0, A, THREAD_SLEEPING, next_tid), \
        ev_switch(3000000, 0, next_tid, THREAD_RUNNABLE, A), ev_return(3009000, 0, A, SYS_READ, 0)

static void where_tracing_runs_through_a_switch_each_thread_keeps_its_stack(void **state)
{
    struct fixture *f = *state;
    SCENE(f, A_SLEEPS_IN_READ(B));
    enter_by_syscall(f);
    go(f, 1200, "sleep");
    go(f, 1002000, "__switch_to_asm");
    go(f, 1003000, "__schedule.1 sleep.1 sleep.2 entry_SYSCALL_64.1 sys.1 other.1");
    go(f, 2000000, "entry_SYSCALL_64 sleep");
    go(f, 3002000, "__switch_to_asm");
    go(f, 3003000, "__schedule.1 sleep.1 sleep.2 entry_SYSCALL_64.1");
    go(f, 3010000, "sys.1");
    finish_in_user_code(f, 3011000);
    assert_string_equal(
        shape(f, A),
        UNDER_SYS("read{entry_SYSCALL_64{sleep{__schedule{__switch_to_asm __switch_to} work}}}"));
    assert_string_equal(shape(f, B),
                        "~other{~sys{~entry_SYSCALL_64{~sleep{~__schedule{~__switch_to} work}}} "
                        "sys{entry_SYSCALL_64{sleep{__schedule{__switch_to_asm __switch_to}}}}}");
}

static void where_tracing_stops_at_a_switch_it_goes_on_within_the_syscall(void **state)
{
    struct fixture *f = *state;
    SCENE(f, A_SLEEPS_IN_READ(0));
    enter_by_syscall(f);
    go(f, 1200, "sleep sched_out");
    script_interrupt(&f->ring, 1001000, at("pt_stop.1"));
    script_enable(&f->ring, 3001000, at("pt_start.1"));
    go(f, 3002000, "sched_in.1 __schedule.1 sleep.1 sleep.2 entry_SYSCALL_64.1");
    go(f, 3010000, "sys.1");
    finish_in_user_code(f, 3011000);
    assert_string_equal(shape(f, A),
                        UNDER_SYS("read{entry_SYSCALL_64{sleep{__schedule{sched_out{pt_stop} "
                                  "~sched_in{~pt_start}} work}}}"));
    assert_in_range(first_start_ns(f, "work"), 3002000, 3009000);
}

static void calls_after_a_preemption_on_the_way_out_keep_their_time(void **state)
{
    struct fixture *f = *state;
    SCENE(f, READ(1100, 1900), ev_switch(3000, 0, A, THREAD_RUNNABLE, 0),
          ev_switch(3000000, 0, 0, THREAD_RUNNABLE, A));
    enter_by_syscall(f);
    go(f, 2000, "sleep sched_out");
    script_interrupt(&f->ring, 3100, at("pt_stop.1"));
    script_enable(&f->ring, 3001000, at("pt_start.1"));
    go(f, 3002000, "sched_in.1 __schedule.1 sleep.1 sleep.2 entry_SYSCALL_64.1 sys.1");
    finish_in_user_code(f, 3011000);
    assert_non_null(strstr(shape(f, A), "work}}} leaf}}"));
    assert_in_range(first_start_ns(f, "work"), 3002000, 3011000);
}

static void kernel_code_alone_lies_within_its_syscalls(void **state)
{
    struct fixture *f = *state;
    SCENE(f, READ(1100, 1900), READ(5100, 5900));
    script_psb(&f->ring, 100, NULL);
    for (uint64_t tsc = 1000; tsc < 6000; tsc += 4000) {
        script_enable(&f->ring, tsc, at("entry_SYSCALL_64"));
        go(f, tsc + 200, "work entry_SYSCALL_64.1");
        script_disable(&f->ring, tsc + 1000);
        script_enable(&f->ring, tsc + 2000, at("asm_timer"));
        go(f, tsc + 2100, "asm_timer.1");
        script_disable(&f->ring, tsc + 2200);
    }
    assert_string_equal(shape(f, A), "read{entry_SYSCALL_64{work}} ~asm_timer{work} "
                                     "read{entry_SYSCALL_64{work}} ~asm_timer{work}");
}

static void a_trace_that_begins_in_a_syscall_stays_in_it(void **state)
{
    struct fixture *f = *state;
    SCENE(f, READ(1100, 9000));
    script_psb(&f->ring, 8000, at("sleep.1"));
    go(f, 8500, "sleep.2 entry_SYSCALL_64.1");
    go(f, 9100, "sys.1");
    finish_in_user_code(f, 9200);
    assert_non_null(strstr(shape(f, A), "~entry_SYSCALL_64{~sleep{work}}"));
    assert_in_range(first_start_ns(f, "work"), 8000, 8500);
    assert_in_range(first_start_ns(f, "leaf"), 9200, 9300);
}

#define NO_CODE "<PT decode error: the code is not in the recording>"

static void enter_missing_code(struct fixture *f)
{
    SCENE(f, NOTHING);
    enter_by_syscall(f);
    go(f, 1200, "dispatch");
    script_tip(&f->ring, BPF_TEXT);
}

static void finish_with_compressed_returns(struct fixture *f)
{
    go(f, 2000, "sys.1");
    script_tnt(&f->ring, "TTT");
    script_interrupt(&f->ring, 2200, at("main.1"));
}

static void missing_kernel_code_does_not_cost_the_user_stack(void **state)
{
    struct fixture *f = *state;
    enter_missing_code(f);
    script_tnt(&f->ring, "TT");
    finish_with_compressed_returns(f);
    assert_string_equal(
        shape(f, A), UNDER_SYS("entry_SYSCALL_64{dispatch{[kernel]+0xffffffffc0001000}} " NO_CODE));
    assert_int_equal(f->counts.decode_errors, 1);
}

static void nor_does_it_if_the_way_is_found_again_in_the_kernel(void **state)
{
    struct fixture *f = *state;
    enter_missing_code(f);
    go(f, 1300, "dispatch.1 entry_SYSCALL_64.1");
    finish_with_compressed_returns(f);
    assert_string_equal(shape(f, A),
                        UNDER_SYS("entry_SYSCALL_64{dispatch{[kernel]+0xffffffffc0001000}} " NO_CODE
                                  " ~entry_SYSCALL_64{~dispatch}"));
    assert_int_equal(f->counts.decode_errors, 1);
}

static void nor_does_an_overflow_within_the_kernel(void **state)
{
    struct fixture *f = *state;
    SCENE(f, READ(1100, 1900));
    enter_by_syscall(f);
    go(f, 1200, "dispatch work");
    script_overflow(&f->ring, 1500, at("work"));
    go(f, 1600, "sleep.2 entry_SYSCALL_64.1");
    go(f, 2000, "sys.1");
    finish_in_user_code(f, 2100);
    assert_string_equal(shape(f, A),
                        UNDER_SYS("read{entry_SYSCALL_64{dispatch{work}} <PT overflow> "
                                  "~entry_SYSCALL_64{~sleep{~work}}}"));
}

static void a_gap_that_ends_elsewhere_in_user_code_ends_the_user_frames(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    enter_by_syscall(f);
    go(f, 1200, "dispatch work");
    script_overflow(&f->ring, 1500, at("leaf"));
    script_interrupt(&f->ring, 1600, at("leaf.1"));
    assert_string_equal(shape(f, A),
                        "~main{outer{sys{entry_SYSCALL_64{dispatch{work}}}}} <PT overflow> ~leaf");
}

static void so_does_one_that_hides_a_syscall(void **state)
{
    struct fixture *f = *state;
    SCENE(f, READ(1100, 1300), READ(1400, 1600));
    enter_by_syscall(f);
    go(f, 1200, "dispatch work");
    script_overflow(&f->ring, 1700, at("sys.1"));
    go(f, 1800, "other.1");
    script_interrupt(&f->ring, 1900, at("other.1"));
    assert_non_null(strstr(shape(f, A), " ~other{~sys}"));
    assert_in_range(first_start_ns(f, "other"), 1700, 1800);
}

static void and_so_does_a_full_ring(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    enter_by_syscall(f);
    const size_t lost_at = f->ring.count;
    script_psb(&f->ring, 5000, at("sys.1"));
    go(f, 5100, "other.1");
    script_interrupt(&f->ring, 5200, at("other.1"));
    decode_with_loss(f, lost_at);
    assert_non_null(strstr(shape(f, A), "} <PT data lost: the ring was full> ~other{~sys}"));
}

static void patched_code_is_followed_as_it_was_at_the_time(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    const uint8_t nop[] = {0x0f, 0x1f, 0x44, 0, 0};
    uint8_t call[] = {0xe8, 0, 0, 0, 0};
    const int32_t distance = (int32_t)((uintptr_t)at("copy") - (uintptr_t)at("patched.1"));
    memcpy(call + 1, &distance, sizeof(distance));
    const uint64_t site = (uintptr_t)at("patched");
    /* They come from different CPUs' rings, in any order. */
    module_export_patch(f->recorder_kernel, &(struct code_patch){2500, site, call, nop, 5, 5},
                        &f->to_reader);
    module_export_patch(f->recorder_kernel, &(struct code_patch){1500, site, nop, call, 5, 5},
                        &f->to_reader);
    script_psb(&f->ring, 100, NULL);
    for (uint64_t tsc = 1000; tsc <= 3000; tsc += 1000) {
        script_enable(&f->ring, tsc, at("entry_SYSCALL_64"));
        go(f, tsc + 100, tsc == 2000 ? "patched patched.1" : "patched");
        go(f, tsc + 200, "entry_SYSCALL_64.1");
        script_disable(&f->ring, tsc + 300);
    }
    assert_string_equal(shape(f, A), "entry_SYSCALL_64{patched} entry_SYSCALL_64{patched{copy}} "
                                     "entry_SYSCALL_64{patched}");
    assert_int_equal(f->counts.decode_errors, 0);
}

static void programs_that_share_an_address_each_have_their_name_and_code(void **state)
{
    struct fixture *f = *state;
    SCENE(f, NOTHING);
    const uint64_t address = (uintptr_t)BPF_TEXT;
    const uint8_t returns[] = {0x90, 0x90, 0xc3};
    const uint8_t calls[] = {0xff, 0xd0, 0xc3};
    const struct code_load loads[] = {{500, address, 3, "bpf_first", false, returns, 600},
                                      {1500, address, 3, "bpf_first", true, NULL, 0},
                                      {1600, address, 3, "bpf_second", false, calls, 1700}};
    for (size_t i = ARRAY_SIZE(loads); i--;)
        module_export_load(f->recorder_kernel, &loads[i], &f->to_reader);
    script_psb(&f->ring, 100, NULL);
    for (uint64_t tsc = 1000; tsc <= 2000; tsc += 1000) {
        script_enable(&f->ring, tsc, at("entry_SYSCALL_64"));
        script_tip(&f->ring, BPF_TEXT);
        if (tsc == 2000) {
            go(f, tsc + 100, "copy");
            script_tip(&f->ring, (const char *)BPF_TEXT + 2);
        }
        go(f, tsc + 200, "entry_SYSCALL_64.1");
        script_disable(&f->ring, tsc + 300);
    }
    assert_string_equal(shape(f, A),
                        "entry_SYSCALL_64{bpf_first} entry_SYSCALL_64{bpf_second{copy}}");
    assert_int_equal(f->counts.decode_errors, 0);
}

static void a_program_that_was_gone_before_its_copy_has_a_name_but_no_code(void **state)
{
    struct fixture *f = *state;
    const uint64_t address = (uintptr_t)BPF_TEXT;
    const struct code_load loads[] = {{500, address, 1, "bpf_brief", false, (uint8_t[]){0xcc}, 900},
                                      {800, address, 1, "bpf_brief", true, NULL, 0}};
    for (size_t i = 0; i < ARRAY_SIZE(loads); i++)
        module_export_load(f->recorder_kernel, &loads[i], &f->to_reader);
    const struct code_version version =
        module_version_at(module_set_kernel(f->modules), address, 600);
    assert_string_equal(version.range.function->name, "bpf_brief");
    assert_null(version.code);
}

static void a_copy_of_kcore_serves_what_it_holds_even_if_cut_short(void **state)
{
    (void)state;
    workshop_run("head -c %" PRIu64 " kcore >cut", objdump_offset("kcore", "work") + 1);
    struct kcore *kcore = NULL;
    assert_int_equal(kcore_open("kallsyms", &kcore), -ENOEXEC);
    assert_int_equal(kcore_open("cut", &kcore), 0);
    size_t size_bytes = 0;
    const uint8_t *nop = kcore_code(kcore, (uintptr_t)at("work"), &size_bytes);
    assert_non_null(nop);
    assert_int_equal(*nop, 0x90);
    assert_int_equal(size_bytes, 1);
    assert_null(kcore_code(kcore, (uintptr_t)at("work.1"), &size_bytes));
    assert_null(kcore_code(kcore, (uintptr_t)BPF_TEXT, &size_bytes));
    kcore_close(kcore);
}

static void what_a_ring_holds_from_before_the_window_is_followed_but_not_shown(void **state)
{
    struct fixture *f = *state;
    SCENE_FROM(f, 5000000, NOTHING);
    script_psb(&f->ring, 100, at("main.1"));
    script_overflow(&f->ring, 200, at("main.1"));
    script_interrupt(&f->ring, 300, at("leaf"));
    script_enable(&f->ring, 6000000, at("outer.1"));
    script_interrupt(&f->ring, 6000100, at("leaf.1"));
    assert_string_equal(shape(f, A), "~outer{leaf}");
    assert_int_equal(f->counts.calls, 1);
    assert_int_equal(f->counts.decode_errors, 0);
}

static void calls_stay_open_up_to_the_trigger_that_froze_the_ring(void **state)
{
    struct fixture *f = *state;
    SCENE(f, READ(1100, 1900), ev_switch(3000, 0, A, THREAD_RUNNABLE, 0),
          ev_switch(3000000, 0, 0, THREAD_RUNNABLE, A),
          {.kind = EVENT_TRIGGER, .time_ns = 3000000, .tid = A, .cpu = CPU_UNKNOWN, .text = "x"});
    script_psb(&f->ring, 100, at("main"));
    script_disable(&f->ring, 1000);
    assert_string_equal(shape(f, A), "~main{outer{sys{read}}}");
    assert_int_equal(f->log->spans.items[2].end_ns, 3000000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_syscall_stacks_on_the_user_frames_and_a_return_thunk_is_no_call),
        TEST(thunks_without_symbols_are_followed_and_data_is_not_copied),
        TEST(a_fault_and_the_interrupts_within_it_leave_every_frame_intact),
        TEST(a_fault_that_the_kernel_fixes_up_elsewhere_keeps_the_user_frames),
        TEST(a_signal_handler_runs_on_top_of_what_it_interrupted),
        TEST(where_tracing_runs_through_a_switch_each_thread_keeps_its_stack),
        TEST(where_tracing_stops_at_a_switch_it_goes_on_within_the_syscall),
        TEST(calls_after_a_preemption_on_the_way_out_keep_their_time),
        TEST(kernel_code_alone_lies_within_its_syscalls),
        TEST(a_trace_that_begins_in_a_syscall_stays_in_it),
        TEST(missing_kernel_code_does_not_cost_the_user_stack),
        TEST(nor_does_it_if_the_way_is_found_again_in_the_kernel),
        TEST(nor_does_an_overflow_within_the_kernel),
        TEST(a_gap_that_ends_elsewhere_in_user_code_ends_the_user_frames),
        TEST(so_does_one_that_hides_a_syscall),
        TEST(and_so_does_a_full_ring),
        TEST(patched_code_is_followed_as_it_was_at_the_time),
        TEST(programs_that_share_an_address_each_have_their_name_and_code),
        TEST(a_program_that_was_gone_before_its_copy_has_a_name_but_no_code),
        TEST(a_copy_of_kcore_serves_what_it_holds_even_if_cut_short),
        TEST(what_a_ring_holds_from_before_the_window_is_followed_but_not_shown),
        TEST(calls_stay_open_up_to_the_trigger_that_froze_the_ring),
    };
    return cmocka_run_group_tests(tests, build_programs, remove_programs);
}
