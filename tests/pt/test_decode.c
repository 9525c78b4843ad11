/* Scripted PT for the code below, which is never run, all the way to spans. A tick is 1 ns. */
#include "tests/support/pt_scene.h"

/* clang-format off */
__asm__(".pushsection .text\n"
        FUNCTION("loop", "call work; loop_2: call sys; loop_3: jmp loop")
        FUNCTION("work", "nop; work_2: call leaf; work_3: ret")
        FUNCTION("leaf", "nop; leaf_2: ret")
        FUNCTION("sys", "syscall; sys_2: ret")
        FUNCTION("pick", "call *%rax; pick_2: jmp pick")
        FUNCTION("tail", "jne tail.cold; tail_2: jmp leaf")
        FUNCTION("tail.cold", "call leaf; jmp tail_2")
        FUNCTION("spin", "jmp spin")
        ".popsection");
/* clang-format on */
extern const char loop[], loop_2[], loop_3[], work[], work_2[], work_3[], leaf[], leaf_2[], sys_2[],
    pick[], pick_2[], tail[], spin[];

#define SYS_READ 0

static const char *shape(struct pt_scene *f, uint32_t tid)
{
    return span_log_text(f->log, model_find_thread(f->model, tid, 0));
}

static const char *timed(struct pt_scene *f, uint32_t tid)
{
    return span_log_timed_text(f->log, model_find_thread(f->model, tid, 0));
}

static void assert_counts(const struct pt_scene *f, uint64_t calls, uint64_t errors, uint64_t gaps)
{
    assert_int_equal(f->counts.calls, calls);
    assert_int_equal(f->counts.decode_errors, errors);
    assert_int_equal(f->counts.pt_gaps, gaps);
}

static void calls_take_the_time_of_the_last_packet_before_them(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    SCENE(f, 9000, ev_enter(1010, 0, A, SYS_READ, 0), ev_return(1990, 0, A, SYS_READ, 0));
    script_psb(pt, 50, NULL);
    script_enable(pt, 100, loop);
    script_tsc(pt, 400);
    script_tnt(pt, "T");
    script_tsc(pt, 600);
    script_tnt(pt, "T");
    script_disable(pt, 1000);
    script_enable(pt, 2000, sys_2);
    script_tsc(pt, 2100);
    script_tnt(pt, "T");
    script_interrupt(pt, 2200, loop_3);
    pt_scene_decode(f);
    assert_string_equal(timed(f, A),
                        "~loop@100-2200{work@200-600{leaf@300-400} sys@800-2100{read@1010-1990}}");
    assert_counts(f, 3, 0, 0);
    assert_int_equal(f->counts.pt_bytes, pt->count);
}

static void cycle_and_mini_time_packets_are_read_with_the_recorded_ratios(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    QUIET_SCENE(f);
    /* An MTC every 2^3 crystal ticks of 100 TSC ticks; a cycle is 20 / 10 TSC ticks. */
    f->pt.setup = (struct pt_setup){.config = 3 << 14,
                                    .family = 6,
                                    .model = 85,
                                    .max_nonturbo_ratio = 20,
                                    .tsc_art_numerator = 200,
                                    .tsc_art_denominator = 2};
    script_packet(pt, (struct pt_packet){.type = ppt_psb});
    script_tsc(pt, 1000);
    script_packet(pt, (struct pt_packet){.type = ppt_tma});
    script_packet(pt, (struct pt_packet){.type = ppt_cbr, .payload.cbr.ratio = 10});
    script_packet(pt, (struct pt_packet){.type = ppt_mode, .payload.mode.bits.exec.csl = 1});
    script_packet(
        pt, (struct pt_packet){.type = ppt_fup, .payload.ip = {pt_ipc_full, (uintptr_t)leaf}});
    script_packet(pt, (struct pt_packet){.type = ppt_psbend});
    script_packet(pt, (struct pt_packet){.type = ppt_cyc, .payload.cyc.value = 50});
    script_tip(pt, work_3);
    script_packet(pt, (struct pt_packet){.type = ppt_mtc, .payload.mtc.ctc = 1});
    script_tip(pt, loop_3);
    script_interrupt(pt, 3000, loop_3);
    pt_scene_decode(f);
    assert_string_equal(timed(f, A), "~loop@1000-3000{~work@1000-1800{~leaf@1000-1100}}");
}

static void write_two_segments(struct buffer *pt, const void *psb_ip)
{
    script_psb(pt, 100, loop);
    script_psb(pt, 200, psb_ip);
    script_tip(pt, work_3);
    script_tip(pt, loop_2);
    script_disable(pt, 300);
}

static void a_psb_anywhere_among_direct_calls_neither_loses_nor_repeats_one(void **state)
{
    struct pt_scene *f = *state;
    QUIET_SCENE(f);
    const void *const addresses[] = {loop, work, work_2, leaf, leaf_2};
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        f->rings[0].count = f->pt.pieces.count = 0;
        write_two_segments(&f->rings[0], addresses[i]);
        pt_scene_decode(f);
        assert_string_equal(shape(f, A), "~loop{work{leaf} sys}");
        assert_counts(f, 3, 0, 0);
    }
}

static void packets_may_straddle_pieces(void **state)
{
    struct pt_scene *f = *state;
    QUIET_SCENE(f);
    write_two_segments(&f->rings[0], work_2);
    for (size_t i = 0; i < f->rings[0].count; i++)
        pt_scene_add_piece(f, 0, i, i + 1, i ? 0 : PT_PIECE_FRESH);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~loop{work{leaf} sys}");
    assert_counts(f, 3, 0, 0);
}

static void a_tail_call_readdresses_its_caller_and_a_cold_part_does_not(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    QUIET_SCENE(f);
    script_psb(pt, 100, pick);
    script_tip(pt, tail);
    script_tnt(pt, "TTT");
    script_interrupt(pt, 200, pick_2);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~pick{tail{leaf} leaf}");
    assert_counts(f, 2, 0, 0);
}

static void a_ring_is_split_by_where_tracing_was_enabled(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    SCENE(f, 900000, ev_switch(100000, 0, A, THREAD_RUNNABLE, B),
          ev_switch(400000, 0, B, THREAD_RUNNABLE, OTHER),
          ev_switch(500000, 0, OTHER, THREAD_RUNNABLE, A));
    script_psb(pt, 100, work);
    script_psb(pt, 150000, work_2); /* both are stamped in B's sched slice */
    script_interrupt(pt, 220000, leaf_2);
    script_enable(pt, 230000, pick);
    script_tip(pt, leaf);
    script_interrupt(pt, 410000, leaf);
    script_enable(pt, 499000, leaf_2); /* a little early */
    script_tip(pt, work_3);
    script_interrupt(pt, 600000, work_3);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~work{leaf{[preempted]}}");
    assert_string_equal(shape(f, B), "~pick{leaf}");
    assert_counts(f, 2, 0, 0);
    vec_foreach(span, &f->log->spans) {
        const struct thread *thread = &f->model->threads.items[span->thread];
        assert_int_equal(thread_interval_at(thread, span->begin.time_ns)->state, THREAD_RUNNING);
    }
}

static void switch_records_alone_are_enough(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[1];
    f->model = MODEL(1, 9000, ev_target(0, A, A, "a"), ev_target(0, A, B, "b"), f->map,
                     ev_switch_in(100, 1, A), ev_switch_out(1000, 1, A, THREAD_SLEEPING),
                     ev_switch_in(5000, 1, B));
    script_psb(pt, 150, NULL);
    script_enable(pt, 200, loop_2);
    script_disable(pt, 900);
    script_enable(pt, 4990, work);
    script_interrupt(pt, 6000, leaf);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~loop{sys}");
    assert_string_equal(timed(f, B), "~work@5000-6000{leaf@5500-6000}");
}

static void a_traced_thread_that_is_no_target_is_left_out(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    struct event other_map = f->map;
    other_map.tid = OTHER;
    SCENE(f, 900000, other_map, ev_switch(100000, 0, A, THREAD_RUNNABLE, OTHER));
    script_psb(pt, 100, work);
    script_interrupt(pt, 90000, leaf);
    script_enable(pt, 150000, loop_2);
    script_disable(pt, 160000);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~work{leaf}");
    assert_string_equal(shape(f, OTHER), "");
    assert_counts(f, 1, 0, 0);
}

#define THERE_AND_BACK                                                                    \
    ev_switch(1000, 0, A, THREAD_RUNNABLE, 0), ev_switch(2000, 1, 0, THREAD_RUNNABLE, A), \
        ev_switch(3000, 1, A, THREAD_RUNNABLE, 0), ev_switch(4000, 0, 0, THREAD_RUNNABLE, A)

static void write_first_and_last_turn(struct buffer *pt)
{
    script_psb(pt, 100, loop);
    script_interrupt(pt, 900, work_2);
    script_enable(pt, 4100, work_3);
    script_tip(pt, loop_2);
    script_disable(pt, 4200);
}

static void a_thread_that_migrates_is_put_together_in_order(void **state)
{
    struct pt_scene *f = *state;
    SCENE(f, 9000, THERE_AND_BACK);
    write_first_and_last_turn(&f->rings[0]);
    script_psb(&f->rings[1], 2050, NULL);
    script_enable(&f->rings[1], 2100, work_2);
    script_tnt(&f->rings[1], "T");
    script_interrupt(&f->rings[1], 2900, work_3);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~loop{work{[preempted] leaf [preempted]} sys}");
    assert_counts(f, 3, 0, 0);
}

static void a_turn_that_its_ring_no_longer_covers_is_a_gap(void **state)
{
    struct pt_scene *f = *state;
    SCENE(f, 9000, THERE_AND_BACK);
    f->pt.setup.snapshot = true;
    write_first_and_last_turn(&f->rings[0]);
    script_tnt(&f->rings[1], "TNT");
    script_psb(&f->rings[1], 5000, NULL);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~loop{work} <no PT data> ~loop{~work sys}");
    assert_non_null(strstr(timed(f, A), "<no PT data>@2000-4100"));
    assert_counts(f, 2, 0, 0);
}

static void a_ring_without_a_psb_is_all_gap(void **state)
{
    struct pt_scene *f = *state;
    QUIET_SCENE(f);
    script_tnt(&f->rings[0], "TNT");
    pt_scene_decode(f);
    assert_string_equal(timed(f, A), "<no PT data>@1-1000000");
    assert_int_equal(f->counts.pt_bytes, 1);
}

static void a_thread_s_own_ring_needs_no_switches(void **state)
{
    struct pt_scene *f = *state;
    QUIET_SCENE(f);
    write_two_segments(&f->rings[0], leaf);
    struct pt_piece *piece = pt_scene_add_piece(f, 0, 0, f->rings[0].count, PT_PIECE_FRESH);
    piece->cpu = CPU_UNKNOWN;
    piece->tid = B;
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "");
    assert_string_equal(shape(f, B), "~loop{work{leaf} sys}");
}

static void an_overflow_is_a_gap_and_decoding_goes_on(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    QUIET_SCENE(f);
    script_psb(pt, 100, pick);
    script_tip(pt, leaf);
    script_tsc(pt, 200);
    script_tnt(pt, "T");
    script_overflow(pt, 700, work);
    script_interrupt(pt, 800, leaf);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~pick{leaf} <PT overflow> ~work{leaf}");
    assert_non_null(strstr(timed(f, A), "-700 ~work@700-"));
    assert_counts(f, 2, 1, 1);
}

static void a_full_ring_is_a_gap_for_every_thread_that_ran_meanwhile(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    SCENE(f, 9000, ev_switch(1000, 0, A, THREAD_RUNNABLE, B),
          ev_switch(2000, 0, B, THREAD_RUNNABLE, A));
    script_psb(pt, 100, work);
    script_tnt(pt, "T");
    script_tsc(pt, 200);
    const size_t cut = pt->count - 3;
    script_psb(pt, 3000, loop_2);
    script_disable(pt, 3100);
    pt_scene_add_piece(f, 0, 0, cut, PT_PIECE_FRESH | PT_PIECE_LOST_AFTER);
    pt_scene_add_piece(f, 0, cut, cut, PT_PIECE_LOST_AFTER);
    pt_scene_add_piece(f, 0, cut + 1, pt->count, 0);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~work{leaf} <PT data lost: the ring was full> ~loop{sys}");
    assert_string_equal(timed(f, B), "<PT data lost: the ring was full>@1000-9000");
    assert_counts(f, 2, 1, 1);
}

static void a_later_snapshot_does_not_repeat_old_calls(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    QUIET_SCENE(f);
    f->pt.setup.snapshot = true;
    write_two_segments(pt, leaf);
    const size_t first_bytes = pt->count;
    script_psb(pt, 900, work);
    script_interrupt(pt, 950, leaf);
    pt_scene_add_piece(f, 0, 0, first_bytes, PT_PIECE_FRESH);
    pt_scene_add_piece(f, 0, 0, pt->count, PT_PIECE_FRESH);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~loop{work{leaf} sys} <no PT data> ~work{leaf}");
}

static void errors_are_gaps_that_say_why(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    QUIET_SCENE(f);
    script_psb(pt, 100, pick);
    script_tip(pt, (const void *)0x1000);
    script_tnt(pt, "T");
    script_psb(pt, 200, spin);
    script_tnt(pt, "T");
    script_psb(pt, 300, work);
    script_tnt(pt, "T");
    buffer_bytes(pt, "\x02\xff", 2);
    script_psb(pt, 400, loop_2);
    script_disable(pt, 500);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~pick <PT decode error: the code is not in the recording> "
                                     "~spin <PT decode error: the trace does not match the code> "
                                     "~work{leaf} <PT decode error: bad packet> ~loop{sys}");
    assert_counts(f, 3, 3, 0);
}

static void code_is_that_of_the_mapping_at_the_time(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    struct event moved = f->map;
    moved.time_ns = 500;
    moved.map.offset += (uint64_t)(loop_2 - loop);
    SCENE(f, 9000, moved);
    script_psb(pt, 100, loop);
    script_interrupt(pt, 200, work);
    script_overflow(pt, 600, loop); /* which is loop_2 by now */
    script_disable(pt, 700);
    pt_scene_decode(f);
    assert_string_equal(shape(f, A), "~loop{work} <PT overflow> ~loop{sys}");
}

static void the_tsc_s_top_byte_comes_from_the_reference(void **state)
{
    struct pt_scene *f = *state;
    const uint64_t wrap = UINT64_C(3) << 56;
    QUIET_SCENE(f);
    vec_foreach(pair, &f->pt.clock.pairs)
        pair->tsc += wrap - 1000;
    script_psb(&f->rings[0], wrap - 100, leaf);
    script_interrupt(&f->rings[0], wrap + 100, leaf_2);
    pt_scene_add_piece(f, 0, 0, f->rings[0].count, PT_PIECE_FRESH)->reference_tsc = wrap + 5000;
    pt_scene_decode(f);
    assert_string_equal(timed(f, A), "~leaf@900-1100");
}

static void damaged_bytes_never_break_the_nesting(void **state)
{
    struct pt_scene *f = *state;
    struct buffer *pt = &f->rings[0];
    SCENE(f, 9000, ev_enter(310, 0, A, SYS_READ, 0), ev_return(390, 0, A, SYS_READ, 0),
          THERE_AND_BACK);
    write_two_segments(pt, leaf);
    script_enable(pt, 400, sys_2);
    script_tip(pt, loop_3);
    script_tnt(pt, "TT");
    script_psb(pt, 500, loop_2);
    script_disable(pt, 600);
    f->engines_may_differ = true;
    for (size_t bit = 0; bit < pt->count * 8; bit++) {
        pt->items[bit / 8] ^= (uint8_t)(1 << bit % 8);
        pt_scene_decode(f);
        assert_non_null(strstr(timed(f, A), "read@310-390"));
        pt->items[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(calls_take_the_time_of_the_last_packet_before_them),
        SCENE_TEST(cycle_and_mini_time_packets_are_read_with_the_recorded_ratios),
        SCENE_TEST(a_psb_anywhere_among_direct_calls_neither_loses_nor_repeats_one),
        SCENE_TEST(packets_may_straddle_pieces),
        SCENE_TEST(a_tail_call_readdresses_its_caller_and_a_cold_part_does_not),
        SCENE_TEST(a_ring_is_split_by_where_tracing_was_enabled),
        SCENE_TEST(switch_records_alone_are_enough),
        SCENE_TEST(a_traced_thread_that_is_no_target_is_left_out),
        SCENE_TEST(a_thread_that_migrates_is_put_together_in_order),
        SCENE_TEST(a_turn_that_its_ring_no_longer_covers_is_a_gap),
        SCENE_TEST(a_ring_without_a_psb_is_all_gap),
        SCENE_TEST(a_thread_s_own_ring_needs_no_switches),
        SCENE_TEST(an_overflow_is_a_gap_and_decoding_goes_on),
        SCENE_TEST(a_full_ring_is_a_gap_for_every_thread_that_ran_meanwhile),
        SCENE_TEST(a_later_snapshot_does_not_repeat_old_calls),
        SCENE_TEST(errors_are_gaps_that_say_why),
        SCENE_TEST(code_is_that_of_the_mapping_at_the_time),
        SCENE_TEST(the_tsc_s_top_byte_comes_from_the_reference),
        SCENE_TEST(damaged_bytes_never_break_the_nesting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
