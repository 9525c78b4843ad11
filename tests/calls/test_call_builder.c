/* Calls, returns, signals and times in user code. */
#include "tests/calls/builder_rig.h"

static void recursion_keeps_every_frame(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    call(f, F + 0x10, F);
    call(f, F + 0x10, F);
    return_to(f, F + 0x10);
    call(f, F + 0x15, G);
    return_to(f, F + 0x15);
    return_to(f, F + 0x10);
    return_to(f, MAIN + 0x10);
    call(f, MAIN + 0x20, H);
    assert_shape(f, "~main{f{f{f g}} h}");
}

static void a_tail_call_replaces_the_top_frame_even_by_one_of_its_callers(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    call(f, F + 0x10, G);
    add(f, BRANCH_JUMP, G + 0x10, F);
    add(f, BRANCH_JUMP, F + 0x10, F + 0x30);
    add(f, BRANCH_JUMP, F + 0x40, H);
    add_flagged(f, BRANCH_JUMP, H + 0x10, F + 0x50, BRANCH_DIRECT);
    return_to(f, F + 0x10);
    call(f, F + 0x20, H);
    assert_shape(f, "~main{f{g f h f h}}");
}

static void a_call_to_the_next_instruction_is_no_frame(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, MAIN + 0x15);
    call(f, MAIN + 0x20, F);
    assert_shape(f, "~main{f}");
}

static void code_may_run_on_into_another_function_after_a_call(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    call(f, G - 5, H);
    return_to(f, G - 5);
    call(f, G + 0x10, H);
    assert_shape(f, "~main{f{h} g{h}}");
}

static void callers_that_are_only_returned_to_begin_at_the_start(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1));
    start(f, G + 1);
    return_to(at(f, 200), F + 0x10);
    call(at(f, 300), F + 0x20, H);
    return_to(at(f, 400), F + 0x20);
    return_to(at(f, 500), MAIN + 0x10);
    add(at(f, 600), BRANCH_STOP, MAIN + 0x20, 0);
    assert_timed(f, "~main@100-600{~f@100-500{~g@100-200 h@300-400}}");
    assert_int_equal(f->budget_edges, HELD_EDGES_BUDGET);
}

static void release(struct fixture *f)
{
    struct buffer steps = {0};
    call_builder_release(f->builder, &steps);
    take_steps(f, &steps);
}

static void a_release_returns_the_budget_unless_a_caller_is_on_its_way(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1));
    start(f, G + 1);
    return_to(at(f, 200), F + 0x10);
    release(f);
    assert_true(f->budget_edges < HELD_EDGES_BUDGET);
    call(at(f, 300), F + 0x20, H);
    release(f);
    assert_int_equal(f->budget_edges, HELD_EDGES_BUDGET);
    return_to(at(f, 400), F + 0x20);
    add(at(f, 600), BRANCH_STOP, F + 0x30, 0);
    assert_timed(f, "~f@100-600{~g@100-200 h@300-400}");
}

static void past_the_budget_a_caller_begins_where_it_is_found(void **state)
{
    struct fixture *f = *state;
    f->budget_edges = 2;
    BEGIN(f, ON_CPU(1));
    start(f, G + 1);
    return_to(at(f, 200), F + 0x10);
    call(at(f, 300), F + 0x20, H);
    return_to(at(f, 400), F + 0x20);
    return_to(at(f, 500), MAIN + 0x10);
    add(at(f, 600), BRANCH_STOP, MAIN + 0x20, 0);
    assert_timed(f, "~f@100-500{~g@100-200 h@300-400} ~main@500-600");
}

static void a_retpoline_without_a_name_leads_to_its_target(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    call(f, F, F + 0x20);
    add(f, BRANCH_RETURN, F + 0x24, G);
    return_to(f, MAIN + 0x10);
    call(f, MAIN + 0x20, H);
    assert_shape(f, "~main{f g h}");
}

static void code_without_bounds_keeps_the_name_of_its_entry(void **state)
{
    struct fixture *f = in_main(state);
    static const struct function entry = {.name = "m+0x0", .flags = FUNCTION_UNNAMED};
    static const struct function middle = {.name = "m+0x15", .flags = FUNCTION_UNNAMED};
    const struct branch branches[] = {
        {100, MAIN + 0x10, 0x900, {&entry}, BRANCH_CALL, BRANCH_UNBOUNDED},
        {100, 0x910, F, {function_at(f, F)}, BRANCH_CALL, BRANCH_TO_ENTRY},
        {100, F, 0x915, {&middle}, BRANCH_RETURN, BRANCH_UNBOUNDED},
    };
    add_branches(f, branches, ARRAY_SIZE(branches));
    assert_shape(f, "~main{m+0x0{f}}");
}

static void return_from_handler(struct fixture *f)
{
    add(f, BRANCH_RETURN, HANDLER + 0x20, RESTORER);
    add(f, BRANCH_SYSCALL, RESTORER + 7, 0);
}

static void signal_handlers_stack_on_what_they_interrupt(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    add(f, BRANCH_STOP, F, 0); /* at the call's target */
    start(f, HANDLER);
    call(f, HANDLER + 0x10, G);
    add(f, BRANCH_STOP, G + 8, 0);
    start(f, HANDLER);
    return_from_handler(f);
    start(f, G + 8);
    return_to(f, HANDLER + 0x10);
    return_from_handler(f);
    start(f, HANDLER); /* another was pending */
    return_from_handler(f);
    start(f, F);
    return_to(f, MAIN + 0x10);
    call(f, MAIN + 0x20, H);
    assert_shape(f, "~main{f{handler{g{handler restorer}} restorer handler restorer} h}");
}

static void a_syscall_that_a_signal_interrupts_is_restarted_in_its_function(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 110, 190), SYSCALL(SYS_SIGRETURN, 210, 290),
          SYSCALL(SYS_READ, 310, 390));
    start(f, F + 1);
    add(f, BRANCH_SYSCALL, F + 0x10, 0);
    start(at(f, 200), HANDLER);
    return_from_handler(f);
    start(at(f, 300), F + 0x10);
    make_syscall(f, F + 0x10, 400);
    assert_shape(f, "~f{read handler restorer{rt_sigreturn} read}");
}

static void exec_ends_the_old_program_s_calls(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ev_map(0, TID, MAIN, 0x1000, 0, 1), ON_CPU(1), ev_enter(110, 0, TID, SYS_EXECVE, 0),
          ev_exec(150, 0, TID, TID, "new"), ev_return(190, 0, TID, SYS_EXECVE, 0));
    start(f, MAIN + 1);
    call(f, MAIN + 0x10, F);
    add(f, BRANCH_SYSCALL, F + 0x10, 0);
    start(at(f, 200), G);
    assert_shape(f, "~main{f{execve}} ~g");
}

static void calls_that_share_a_stamp_are_spread_up_to_the_next(void **state)
{
    struct fixture *f = in_main(state);
    call(at(f, 200), MAIN + 0x10, F);
    call(f, F + 0x10, G);
    return_to(f, F + 0x10);
    return_to(at(f, 150), MAIN + 0x10); /* time steps back */
    add(at(f, 600), BRANCH_TIME, 0, 0);
    add(at(f, 9000), BRANCH_STOP, MAIN + 0x20, 0);
    assert_timed(f, "~main@100-9000{f@200-500{g@300-400}}");
}

/* f reads, then g writes, three times over; the stamps are `skew_ns` late, or all the same. */
static void assert_syscalls_in_their_functions(struct fixture *f, int64_t skew_ns, bool stale)
{
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 11100, 11300), SYSCALL(SYS_WRITE, 11600, 11800),
          SYSCALL(SYS_READ, 12100, 12300), SYSCALL(SYS_WRITE, 12600, 12800),
          SYSCALL(SYS_READ, 13100, 13300), SYSCALL(SYS_WRITE, 13600, 13800));
    start(f, MAIN + 1);
    for (uint64_t i = 0; i < 6; i++) {
        const uint64_t function = i % 2 ? G : F;
        const uint64_t call_ns = 11000 + 500 * i + (uint64_t)skew_ns;
        call(at(f, stale ? 100 : call_ns), MAIN + 0x10, function);
        make_syscall(at(f, stale ? 100 : call_ns + 50), function + 0x10,
                     stale ? 100 : call_ns + 350);
        return_to(f, MAIN + 0x10);
    }
    add(at(f, 30000), BRANCH_STOP, MAIN + 0x20, 0);
    assert_shape(f, "~main{f{read} g{write} f{read} g{write} f{read} g{write}}");
}

static void syscalls_lie_in_their_functions_when_stamps_are_stale(void **state)
{
    assert_syscalls_in_their_functions(*state, 0, true);
}

static void syscalls_lie_in_their_functions_when_stamps_are_early(void **state)
{
    assert_syscalls_in_their_functions(*state, -2000, false);
}

static void syscalls_lie_in_their_functions_when_stamps_are_late(void **state)
{
    assert_syscalls_in_their_functions(*state, 2000, false);
}

static void a_syscall_that_either_side_lacks_does_not_shift_the_others(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 100000, 100100), SYSCALL(SYS_READ, 200000, 200100),
          SYSCALL(SYS_WRITE, 300000, 300100));
    start(f, MAIN + 1);
    const uint64_t times_ns[] = {1000, 99900, 299900};
    for (size_t i = 0; i < ARRAY_SIZE(times_ns); i++) {
        call(at(f, times_ns[i]), MAIN + 0x10, F + i * 0x100);
        make_syscall(f, F + i * 0x100 + 0x10, times_ns[i] + 300);
        return_to(f, MAIN + 0x10);
    }
    assert_shape(f, "~main{f g{read} read h{write}}");
}

static void calls_stay_open_through_a_syscall_that_never_returns(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), ev_enter(300, 0, TID, SYS_READ, 0),
          ev_switch(400, 0, TID, THREAD_SLEEPING, 0));
    start(f, MAIN + 1);
    call(at(f, 200), MAIN + 0x10, F);
    add(at(f, 250), BRANCH_SYSCALL, F + 0x10, 0);
    assert_timed(f, "~main@100-10000000{f@200-10000000{read@300-10000000}}");
}

static void no_call_begins_off_cpu(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), OFF_CPU(1000), ON_CPU(500000));
    start(f, MAIN + 1);
    call(at(f, 50000), MAIN + 0x10, F); /* late */
    add(at(f, 120000), BRANCH_STOP, F + 1, 0);
    start(f, F + 1); /* stale */
    call(f, F + 0x10, G);
    add(at(f, 600000), BRANCH_STOP, G + 1, 0);
    assert_timed(f, "~main@100-600000{f@999-600000{[preempted]@999-500000 g@550000-600000}}");
}

static void spreading_stops_at_a_switch(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), OFF_CPU(401), ON_CPU(5000));
    start(f, MAIN + 1);
    call(f, MAIN + 0x10, F);
    call(f, F + 0x10, G);
    add(at(f, 6000), BRANCH_STOP, G + 1, 0);
    assert_timed(f, "~main@100-6000{f@200-6000{g@300-6000}}");
}

static void a_gap_closes_the_calls_and_holds_the_syscalls_within_it(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 400, 500), SYSCALL(SYS_WRITE, 800, 900));
    start(f, MAIN + 1);
    const char *why = "why";
    gap(at(f, 200), why);
    gap(f, why);
    add(at(f, 700), BRANCH_SYNC, 0, G + 1);
    make_syscall(at(f, 750), G + 0x10, 950);
    assert_timed(f, "~main@100-200 <why>@200-700{read@400-500} ~g@700-950{write@800-900}");
}

static void any_sequence_of_branches_nests_and_leaves_syscalls_whole(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 400, 500), OFF_CPU(9000), ON_CPU(30000),
          SYSCALL(SYS_WRITE, 80000, 90000));
    for (uint64_t i = 1; i < 200000; i++) {
        const uint64_t random = hash_u64(hash_u64(i));
        const enum branch_kind kind =
            random % 5 ? random % 3 : (random >> 48) % (BRANCH_PTWRITE + 1);
        const uint64_t mode = i / 50 % 3 || random % 97 == 0 ? 0 : KERNEL;
        const uint64_t to = (random >> 8 & 0xffff) % ARRAY_SIZE(NAMES) << 8 | (random >> 12 & 0x13);
        at(f, i * 3 + (random >> 24) % 50);
        if (kind == BRANCH_GAP)
            gap(f, random & 1 << 30 ? "PT overflow" : "no PT data");
        else
            add_flagged(f, kind, (random >> 32 & 0x713) | mode, to < MAIN ? 0 : to | mode,
                        random % 7 ? 0 : (uint8_t)(random >> 56));
    }
    const char *text = finish(f, span_log_timed_text);
    assert_non_null(strstr(text, "read@400-500"));
    assert_non_null(strstr(text, "write@80000-90000"));
}

static void a_named_retpoline_is_one_call_jump_or_return(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, THUNK);
    call(f, THUNK, THUNK + 0x0c);
    add(f, BRANCH_RETURN, THUNK + 0x10, F);
    jump(f, THUNK); /* a switch within f */
    call(f, THUNK, THUNK + 0x0c);
    add(f, BRANCH_RETURN, THUNK + 0x10, F + 0x40);
    call(f, F + 0x50, THUNK); /* patched to a plain jump */
    jump(f, G);
    jump(f, RETURN_THUNK);
    return_to(f, F + 0x50);
    jump(f, THUNK); /* a tail call */
    call(f, THUNK, THUNK + 0x0c);
    add(f, BRANCH_RETURN, THUNK + 0x10, H);
    jump(f, RETURN_THUNK);
    call(f, RETURN_THUNK, RETURN_THUNK + 0x0c);
    return_to(f, MAIN + 0x10);
    call(f, MAIN + 0x20, G);
    assert_shape(f, "~main{f{g} h g}");
}

static void an_inline_retpoline_is_one_call(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x40, MAIN + 0x20);
    call(f, MAIN + 0x20, MAIN + 0x30);
    add(f, BRANCH_RETURN, MAIN + 0x34, F);
    return_to(f, MAIN + 0x40);
    call(f, MAIN + 0x50, G);
    assert_shape(f, "~main{f g}");
}

static void a_cold_part_without_a_symbol_loses_no_frame_of_a_recursion(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    call(f, F + 0x10, F);
    jump(f, G); /* the cold part */
    jump(f, F + 0x30);
    call(f, F + 0x40, H);
    assert_shape(f, "~main{f{f g f{h}}}");
}

static void a_call_that_a_signal_handler_injects_returns_to_what_was_interrupted(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    add(f, BRANCH_STOP, F + 8, 0);
    start(f, HANDLER);
    return_from_handler(f);
    start(f, G);
    add(f, BRANCH_RETURN, G + 0x10, F + 8);
    call(f, F + 0x10, H);
    assert_shape(f, "~main{f{handler restorer g h}}");
}

static void an_aborted_transaction_brings_back_the_frames_of_its_start(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    call(f, F + 0x10, G); /* takes an elided lock */
    add_flagged(f, BRANCH_RETURN, G + 0x20, F + 0x15, BRANCH_IN_TRANSACTION);
    add_flagged(f, BRANCH_CALL, F + 0x30, H, BRANCH_IN_TRANSACTION);
    add_flagged(f, BRANCH_CALL, H + 0x10, G, BRANCH_IN_TRANSACTION);
    add_flagged(f, BRANCH_CALL, G + 0x50, H, BRANCH_IN_TRANSACTION);
    add(f, BRANCH_ABORT, H + 8, G + 0x30);
    return_to(f, F + 0x10);
    return_to(f, MAIN + 0x10);
    call(f, MAIN + 0x20, H);
    assert_shape(f, "~main{f{g h{g{h}} ~g} h}");
}

static void a_transaction_that_an_interrupt_aborts_is_undone_too(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    add_flagged(f, BRANCH_CALL, F + 0x10, F, BRANCH_IN_TRANSACTION);
    add(f, BRANCH_STOP, F + 8, 0);
    start(f, F + 0x60);
    call(f, F + 0x70, G);
    assert_shape(f, "~main{f{f g}}");
}

static void an_rseq_abort_keeps_the_depth_wherever_its_handler_lies(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    add(f, BRANCH_STOP, F + 8, 0);
    start(f, F + 0x60);
    add(f, BRANCH_STOP, F + 8, 0);
    start(f, G + 0x60); /* in another section; jumps back */
    add_flagged(f, BRANCH_JUMP, G + 0x60, F + 4, BRANCH_DIRECT);
    call(f, F + 0x10, H);
    return_to(f, F + 0x10);
    add(f, BRANCH_STOP, F + 8, 0);
    start(f, G + 0x70); /* returns for f */
    return_to(f, MAIN + 0x10);
    call(f, MAIN + 0x20, H);
    assert_shape(f, "~main{f{g h g} h}");
}

static void repeated_starts_and_stops_and_unknown_kinds_change_nothing(void **state)
{
    struct fixture *f = in_main(state);
    call(f, MAIN + 0x10, F);
    add(f, BRANCH_STOP, F, 0);
    add(f, BRANCH_STOP, 0, 0);
    start(f, F);
    start(f, F);
    add(f, (enum branch_kind)99, F, G);
    add(f, BRANCH_FREQUENCY, 0, G);
    call(f, F + 0x10, H);
    assert_shape(f, "~main{f{h}}");
}

static void ptwrite_is_a_mark_in_its_function(void **state)
{
    struct fixture *f = in_main(state);
    call(at(f, 200), MAIN + 0x10, F);
    const struct branch write = {.time_ns = 300, .to = 0xfedcba9876543210, .kind = BRANCH_PTWRITE};
    add_branches(f, &write, 1);
    return_to(at(f, 400), MAIN + 0x10);
    add(at(f, 500), BRANCH_STOP, MAIN + 0x20, 0);
    assert_timed(f, "~main@100-500{f@200-400{!0xfedcba9876543210@300-300}}");
}

static void calls_beyond_the_depth_limit_are_one_mark(void **state)
{
    struct fixture *f = in_main(state);
    for (int i = 0; i < 1000; i++)
        call(f, F + 0x10, F);
    for (int i = 0; i < 999; i++)
        return_to(f, F + 0x10);
    call(f, F + 0x20, G);
    finish(f, span_log_text);
    const struct logged_span *last = vec_last(&f->log->spans);
    assert_int_equal(f->log->spans.count, 248 + 2);
    assert_string_equal(last[-1].begin.text, "deeper calls not shown");
    assert_int_equal(last[-1].depth, 248);
    assert_int_equal(last->depth, 2);
}

static void interrupt_main(struct fixture *f, uint64_t start_ns, uint64_t end_ns)
{
    add(at(f, start_ns), BRANCH_STOP, MAIN + 8, 0);
    start(at(f, end_ns), MAIN + 8);
}

static void time_away_from_user_mode_is_named_by_the_kernel_s_events(void **state)
{
    struct fixture *f = *state;
    BEGIN(f, ON_CPU(1), SYSCALL(SYS_READ, 1100, 1900), OFF_CPU(5100), ON_CPU(5900),
          ev_switch(6100, 0, TID, THREAD_SLEEPING, 0), ev_wakeup(6500, TID, 0), ON_CPU(6900),
          ev_switch(7100, 0, TID, THREAD_SLEEPING, 0), ON_CPU(7900));
    struct thread *thread = &f->model->threads.items[the_thread(f)];
    *vec_add(&thread->faults) = (struct fault_burst){.burst = {2100, 3900, 900, 2}};
    *vec_add(&thread->faults) = (struct fault_burst){.burst = {6050, 6950, 900, 1}};
    *vec_add(&f->model->cpus.items[0].interrupts) =
        (struct interrupt_burst){{3100, 3200, 100, 1}, "", 0, CONTEXT_TIMER};
    *vec_add(&f->model->cpus.items[0].interrupts) =
        (struct interrupt_burst){{4100, 4200, 100, 1}, "eth0", 24, CONTEXT_IRQ};
    start(f, MAIN + 1);
    make_syscall(at(f, 1000), MAIN + 2, 1990);
    for (uint64_t start_ns = 2000; start_ns < 9000; start_ns += 1000)
        interrupt_main(f, start_ns, start_ns + (start_ns == 3000 ? 500 : 990));
    assert_shape(f, "~main{read [page fault] [timer interrupt] [irq 24 eth0] [preempted] "
                    "[page fault] [blocked] [in the kernel]}");
}

static void without_the_kernel_s_events_a_syscall_has_no_name(void **state)
{
    struct fixture *f = in_main(state);
    make_syscall(at(f, 200), MAIN + 0x10, 300);
    add(at(f, 400), BRANCH_STOP, MAIN + 0x20, 0);
    assert_timed(f, "~main@100-400{[syscall]@200-300}");
}

static void a_ring_that_lacks_a_part_never_gives_one_long_call(void **state)
{
    struct fixture *f = in_main(state);
    call(at(f, 200), MAIN + 0x10, F);
    add(at(f, 300), BRANCH_STOP, F + 8, 0);
    gap(at(f, 400), "no PT data");
    start(at(f, 9000), F + 8);
    add(at(f, 9100), BRANCH_STOP, F + 9, 0);
    assert_timed(f, "~main@100-400{f@200-400} <no PT data>@400-9000 ~f@9000-9100");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(recursion_keeps_every_frame),
        TEST(a_tail_call_replaces_the_top_frame_even_by_one_of_its_callers),
        TEST(a_call_to_the_next_instruction_is_no_frame),
        TEST(code_may_run_on_into_another_function_after_a_call),
        TEST(callers_that_are_only_returned_to_begin_at_the_start),
        TEST(a_release_returns_the_budget_unless_a_caller_is_on_its_way),
        TEST(past_the_budget_a_caller_begins_where_it_is_found),
        TEST(a_retpoline_without_a_name_leads_to_its_target),
        TEST(code_without_bounds_keeps_the_name_of_its_entry),
        TEST(signal_handlers_stack_on_what_they_interrupt),
        TEST(a_syscall_that_a_signal_interrupts_is_restarted_in_its_function),
        TEST(exec_ends_the_old_program_s_calls),
        TEST(calls_that_share_a_stamp_are_spread_up_to_the_next),
        TEST(syscalls_lie_in_their_functions_when_stamps_are_stale),
        TEST(syscalls_lie_in_their_functions_when_stamps_are_early),
        TEST(syscalls_lie_in_their_functions_when_stamps_are_late),
        TEST(a_syscall_that_either_side_lacks_does_not_shift_the_others),
        TEST(calls_stay_open_through_a_syscall_that_never_returns),
        TEST(no_call_begins_off_cpu),
        TEST(spreading_stops_at_a_switch),
        TEST(a_gap_closes_the_calls_and_holds_the_syscalls_within_it),
        TEST(any_sequence_of_branches_nests_and_leaves_syscalls_whole),
        TEST(a_named_retpoline_is_one_call_jump_or_return),
        TEST(an_inline_retpoline_is_one_call),
        TEST(a_cold_part_without_a_symbol_loses_no_frame_of_a_recursion),
        TEST(a_call_that_a_signal_handler_injects_returns_to_what_was_interrupted),
        TEST(an_aborted_transaction_brings_back_the_frames_of_its_start),
        TEST(a_transaction_that_an_interrupt_aborts_is_undone_too),
        TEST(an_rseq_abort_keeps_the_depth_wherever_its_handler_lies),
        TEST(repeated_starts_and_stops_and_unknown_kinds_change_nothing),
        TEST(ptwrite_is_a_mark_in_its_function),
        TEST(calls_beyond_the_depth_limit_are_one_mark),
        TEST(time_away_from_user_mode_is_named_by_the_kernel_s_events),
        TEST(without_the_kernel_s_events_a_syscall_has_no_name),
        TEST(a_ring_that_lacks_a_part_never_gives_one_long_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
