/*
 * Built branches to spans. Function N of NAMES has the addresses from N * 0x100 on, and the same
 * addresses with KERNEL added.
 */
#pragma once

#include "calls/call_buffer.h"
#include "calls/call_builder.h"
#include "spans/merger.h"
#include "tests/support/events.h"
#include "tests/support/span_log.h"
#include "tests/support/unit.h"

#include <string.h>

#define KERNEL UINT64_C(0xffffffff80000000)

enum {
    MAIN = 0x100,
    F = 0x200,
    G = 0x300,
    H = 0x400,
    HANDLER = 0x500,
    RESTORER = 0x600,
    ENTRY = 0x700,
    IRQ = 0x800,
    THUNK = 0x900,
    RETURN_THUNK = 0xa00,
    SETJMP = 0xb00,
    LONGJMP = 0xc00,
    RAISE = 0xd00,
    FIND_FDE = 0xe00,
    SWAP = 0xf00,
    MCALL = 0x1000,
    GOGO = 0x1100,
    CAML_F = 0x1200,
    CAML_G = 0x1300,
};
enum {
    TID = 7,
    SYS_READ = 0,
    SYS_WRITE = 1,
    SYS_SIGRETURN = 15,
    SYS_EXECVE = 59
};

static const char *const NAMES[] = {
    "",
    "main",
    "f",
    "g",
    "h",
    "handler",
    "restorer",
    "entry_SYSCALL_64",
    "irq",
    "__x86_indirect_thunk_rax",
    "__x86_return_thunk",
    "_setjmp",
    "longjmp",
    "_Unwind_RaiseException",
    "_Unwind_Find_FDE",
    "swapcontext",
    "runtime.mcall",
    "gogo",
    "camlF",
    "camlG",
};

struct fixture {
    struct model *model;
    struct function_table *functions;
    struct span_log *log;
    struct span_merger *merger;
    struct call_builder *builder;
    struct call_buffer buffer;
    size_t budget_edges;
    uint64_t now_ns;
};

static inline int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->log = span_log_new();
    f->functions = function_table_new();
    f->budget_edges = HELD_EDGES_BUDGET;
    return 0;
}

static inline int tear_down(void **state)
{
    struct fixture *f = *state;
    span_log_free(f->log);
    model_free(f->model);
    function_table_free(f->functions);
    free(f);
    return 0;
}

static inline thread_id the_thread(const struct fixture *f)
{
    return model_find_thread(f->model, TID, 0);
}

static inline void begin(struct fixture *f, struct model *model)
{
    const struct span_inputs inputs = {.model = model, .functions = f->functions};
    f->model = model;
    f->merger = span_merger_new(&inputs, the_thread(f), &f->log->sink);
    f->builder = call_builder_new(model, the_thread(f));
    f->buffer = (struct call_buffer){span_merger_call_sink(f->merger),
                                     {model, &model->threads.items[the_thread(f)], f->functions},
                                     .budget_edges = &f->budget_edges};
    f->now_ns = 100;
}

/* Frees them. */
static inline void take_steps(struct fixture *f, struct buffer *steps)
{
    call_buffer_add(&f->buffer, steps);
    vec_fini(steps);
}

static inline void add_branches(struct fixture *f, const struct branch *branches, size_t count)
{
    struct buffer steps = {0};
    call_builder_add(f->builder, branches, count, &steps);
    take_steps(f, &steps);
}

#define BEGIN(f, ...) begin(f, MODEL(1, 10000000, ev_target(0, TID, TID, "t"), __VA_ARGS__))
#define ON_CPU(time_ns) ev_switch(time_ns, 0, 0, THREAD_RUNNABLE, TID)
#define OFF_CPU(time_ns) ev_switch(time_ns, 0, TID, THREAD_RUNNABLE, 0)
#define SYSCALL(number, start_ns, end_ns) \
    ev_enter(start_ns, 0, TID, number, 0), ev_return(end_ns, 0, TID, number, 0)

static inline const struct function *function_at(const struct fixture *f, uint64_t ip)
{
    return function_table_add(f->functions, &(struct function){.name = NAMES[(uint16_t)ip >> 8]});
}

static inline void add_flagged(struct fixture *f, enum branch_kind kind, uint64_t from, uint64_t to,
                               uint8_t flags)
{
    const struct branch branch = {.time_ns = f->now_ns,
                                  .from = from,
                                  .to = to,
                                  .function = to ? function_at(f, to) : NULL,
                                  .kind = (uint8_t)kind,
                                  .flags = to & 0xff ? flags : flags | BRANCH_TO_ENTRY};
    add_branches(f, &branch, 1);
}

static inline void add(struct fixture *f, enum branch_kind kind, uint64_t from, uint64_t to)
{
    add_flagged(f, kind, from, to, 0);
}

static inline struct fixture *at(struct fixture *f, uint64_t time_ns)
{
    f->now_ns = time_ns;
    return f;
}

static inline void start(struct fixture *f, uint64_t ip)
{
    add(f, BRANCH_START, 0, ip);
}

static inline void call(struct fixture *f, uint64_t from, uint64_t to)
{
    add(f, BRANCH_CALL, from, to);
}

/* To the instruction after the call at `site`. */
static inline void return_to(struct fixture *f, uint64_t site)
{
    add(f, BRANCH_RETURN, 0, site + 5);
}

static inline void jump(struct fixture *f, uint64_t to)
{
    add(f, BRANCH_JUMP, 0, to);
}

static inline void gap(struct fixture *f, const char *reason)
{
    const struct branch branch = {.time_ns = f->now_ns, .kind = BRANCH_GAP, .reason = reason};
    add_branches(f, &branch, 1);
}

static inline void make_syscall(struct fixture *f, uint64_t ip, uint64_t resume_ns)
{
    add(f, BRANCH_SYSCALL, ip, 0);
    start(at(f, resume_ns), ip + 2);
}

static inline struct fixture *in_main(void **state)
{
    BEGIN(*state, ON_CPU(1));
    start(*state, MAIN + 1);
    return *state;
}

static inline const char *finish(struct fixture *f,
                                 const char *(*text)(struct span_log *, thread_id))
{
    struct buffer steps = {0};
    call_builder_finish(f->builder, &steps);
    take_steps(f, &steps);
    call_buffer_fini(&f->buffer);
    span_merger_finish(f->merger);
    return text(f->log, the_thread(f));
}

#define assert_shape(f, expected) assert_string_equal(finish(f, span_log_text), expected)
#define assert_timed(f, expected) assert_string_equal(finish(f, span_log_timed_text), expected)

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
