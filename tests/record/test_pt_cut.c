/* Scripts one CPU's switches and PT together, and looks at what is left after the cut. */
#include "tests/support/unit.h"

#include "perf/task_events.h"
#include "pt/cpu_config.h"
#include "pt/packets.h"
#include "record/pt/cut.h"
#include "tests/support/pt_script.h"

#define TARGET 10
#define BYSTANDER 20
/* They differ in the low half alone, so that each one's addresses compress against the other's. */
#define TARGET_CODE UINT64_C(0x7f0011110000)
#define BYSTANDER_CODE UINT64_C(0x7f0022220000)
#define TICKS_PER_CRYSTAL UINT64_C(100)
#define MTC_PERIOD 3
#define MTC_TICKS (TICKS_PER_CRYSTAL << MTC_PERIOD)
#define RATIO 25
#define START_TSC (1000 * MTC_TICKS)
#define SWITCH_TICKS 2000 /* on either side of each of its two records */

/* A packet with an address, or outcomes. */
struct seen {
    enum packet_kind kind;
    uint64_t value;
    uint64_t tsc;
};

struct sightings {
    VEC(struct seen) list;
};

struct fixture {
    struct pt_setup setup;
    struct cpu_owners owners;
    struct pt_cut cut;
    struct buffer script;
    uint64_t tsc;
    uint64_t cyc_tsc;
    uint64_t last_ip;
    uint32_t pid;
    bool loses_records;
    struct sightings wanted; /* the target's */
    struct buffer out;
    size_t fresh_count;
    size_t lost_count;
};

static bool is_target(void *context, uint32_t pid, uint64_t tsc)
{
    (void)context;
    (void)tsc;
    return pid == TARGET;
}

static void add_record(struct fixture *f, struct perf_record record)
{
    record.origin.pid = record.origin.pid ? record.origin.pid : f->pid;
    if (!f->loses_records)
        cpu_owners_add(&f->owners, &record, f->tsc, &(struct owner_judge){is_target, NULL});
}

static void add_cycles(struct fixture *f)
{
    script_packet(&f->script, (struct pt_packet){ppt_cyc, .payload.cyc = {f->tsc - f->cyc_tsc}});
    f->cyc_tsc = f->tsc;
}

static void pass_time(struct fixture *f, uint64_t ticks)
{
    const uint64_t end_tsc = f->tsc + ticks;
    while ((f->tsc = (f->tsc / MTC_TICKS + 1) * MTC_TICKS) <= end_tsc) {
        add_cycles(f);
        script_packet(&f->script,
                      (struct pt_packet){ppt_mtc, .payload.mtc = {(uint8_t)(f->tsc / MTC_TICKS)}});
    }
    f->tsc = end_tsc;
}

static void expect(struct fixture *f, enum packet_kind kind, uint64_t value)
{
    if (f->pid == TARGET)
        *vec_add(&f->wanted.list) = (struct seen){kind, value, f->tsc};
}

static void add_address(struct fixture *f, enum pt_packet_type type, uint64_t offset)
{
    const uint64_t ip = (f->pid == TARGET ? TARGET_CODE : BYSTANDER_CODE) + offset;
    const enum pt_ip_compression form = !f->last_ip               ? pt_ipc_sext_48
                                        : (ip ^ f->last_ip) >> 16 ? pt_ipc_update_32
                                                                  : pt_ipc_update_16;
    script_packet(&f->script, (struct pt_packet){type, .payload.ip = {form, ip}});
    f->last_ip = ip;
    if (type != ppt_fup)
        expect(f, type == ppt_tip ? PACKET_TARGET : PACKET_ENABLE, ip);
}

static void add_mode(struct fixture *f)
{
    script_packet(&f->script,
                  (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}});
}

static void add_psb(struct fixture *f, bool is_on)
{
    if (f->script.count)
        add_cycles(f);
    f->last_ip = 0;
    script_packet(&f->script, (struct pt_packet){.type = ppt_psb});
    script_tsc(&f->script, f->tsc);
    script_packet(
        &f->script,
        (struct pt_packet){ppt_tma, .payload.tma = {(uint16_t)(f->tsc / TICKS_PER_CRYSTAL),
                                                    (uint16_t)(f->tsc % TICKS_PER_CRYSTAL)}});
    script_ratio(&f->script, RATIO);
    if (is_on) {
        add_mode(f);
        add_address(f, ppt_fup, 0x500);
    }
    script_packet(&f->script, (struct pt_packet){.type = ppt_psbend});
}

static void enter_user_code(struct fixture *f)
{
    add_cycles(f);
    add_mode(f);
    add_address(f, ppt_tip_pge, 0x100);
}

static void branch(struct fixture *f)
{
    pass_time(f, 333);
    add_cycles(f);
    script_tnt(&f->script, f->pid == TARGET ? "TNT" : "NNNNN");
    expect(f, PACKET_OUTCOMES, outcomes_of(0xd));
    pass_time(f, 777);
    add_cycles(f);
    add_address(f, ppt_tip, 0x200);
}

static void leave_user_code(struct fixture *f)
{
    script_packet(&f->script, (struct pt_packet){.type = ppt_tip_pgd});
}

static void run(struct fixture *f)
{
    enter_user_code(f);
    branch(f);
    leave_user_code(f);
}

static void switch_to(struct fixture *f, uint32_t pid)
{
    pass_time(f, SWITCH_TICKS);
    add_record(f, (struct perf_record){PERF_RECORD_SWITCH, .context_switch.out = true});
    pass_time(f, SWITCH_TICKS);
    f->pid = pid;
    add_record(f, (struct perf_record){.type = PERF_RECORD_SWITCH});
    pass_time(f, SWITCH_TICKS);
}

static void take_turns(struct fixture *f, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        switch_to(f, f->pid == TARGET ? BYSTANDER : TARGET);
        run(f);
        pass_time(f, 500);
        enter_user_code(f);
        branch(f);
        if (i % 3 == 1)
            add_psb(f, true);
        branch(f);
        leave_user_code(f);
    }
}

static void take(void *context, const struct pt_piece *piece)
{
    struct fixture *f = context;
    buffer_bytes(&f->out, piece->bytes, piece->size_bytes);
    f->fresh_count += (piece->flags & PT_PIECE_FRESH) != 0;
    f->lost_count += (piece->flags & PT_PIECE_LOST_AFTER) != 0;
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->setup = (struct pt_setup){.config = 1 << 1 | MTC_PERIOD << 14,
                                 .max_nonturbo_ratio = RATIO,
                                 .tsc_art_numerator = TICKS_PER_CRYSTAL,
                                 .tsc_art_denominator = 1};
    f->owners = (struct cpu_owners){.known_tsc = START_TSC - 1000, .limit = 1000};
    f->cut = (struct pt_cut){
        .setup = &f->setup, .owners = &f->owners, .sink = {take, f}, .can_split = true};
    f->tsc = f->cyc_tsc = START_TSC;
    f->pid = BYSTANDER;
    add_psb(f, false);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    pt_cut_fini(&f->cut);
    cpu_owners_fini(&f->owners);
    vec_fini(&f->script);
    vec_fini(&f->out);
    vec_fini(&f->wanted.list);
    free(f);
    return 0;
}

static void stop(struct fixture *f)
{
    pass_time(f, SWITCH_TICKS);
    add_record(f, (struct perf_record){.type = PERF_RECORD_AUX});
    cpu_owners_end(&f->owners, f->loses_records, f->tsc);
}

/* Cuts the script from `start` on, in pieces of that size. */
static void cut(struct fixture *f, size_t start, size_t piece_bytes)
{
    f->out.count = f->fresh_count = 0;
    f->cut.is_in_gap = false;
    for (size_t at = start; at < f->script.count; at += piece_bytes)
        pt_cut_take(&f->cut, &(struct pt_piece){f->script.items + at,
                                                min_u64(piece_bytes, f->script.count - at), f->tsc,
                                                .flags = at == start ? PT_PIECE_FRESH : 0});
    pt_cut_flush(&f->cut);
}

static void stop_and_cut(struct fixture *f)
{
    stop(f);
    cut(f, 0, f->script.count);
}

static struct sightings read_output(const struct fixture *f)
{
    const struct pt_piece piece = {f->out.items, f->out.count, f->tsc, .flags = PT_PIECE_FRESH};
    const struct pt_config config = cpu_config(&f->setup);
    struct segment_reader reader = {0};
    struct sightings seen = {0};
    *vec_add(&reader.pieces) = &piece;
    for (struct pt_segment segment; segment_reader_next(&reader, &segment) && segment.size_bytes;) {
        struct packets packets = packets_of(&segment, &f->setup, &config.errata);
        for (struct packet packet; (packet = packets_next(&packets)).kind != PACKET_END;) {
            assert_true(packet.kind < PACKET_BAD);
            if (packet.kind == PACKET_SOURCE)
                assert_int_equal(packet.value, TARGET_CODE + 0x500);
            if (packet.kind <= PACKET_ENABLE)
                *vec_add(&seen.list) = (struct seen){packet.kind, packet.value, packets.timing.tsc};
        }
    }
    segment_reader_fini(&reader);
    return seen;
}

/* The output is the target's packets, at their times, but for those from `first` up to `end`. */
static void assert_lacks_only(const struct fixture *f, size_t first, size_t end)
{
    struct sightings seen = read_output(f);
    assert_int_equal(seen.list.count, f->wanted.list.count - (end - first));
    for (size_t i = 0; i < seen.list.count; i++) {
        const struct seen *wanted = &f->wanted.list.items[i < first ? i : i + end - first];
        assert_int_equal(seen.list.items[i].kind, wanted->kind);
        assert_int_equal(seen.list.items[i].value, wanted->value);
        assert_int_equal(seen.list.items[i].tsc, wanted->tsc);
    }
    vec_fini(&seen.list);
}

static bool begins_with_gap(const struct fixture *f)
{
    return f->out.items[1] != 0x82;
}

static void the_targets_packets_stay_with_their_times_in_pieces_of_any_size(void **state)
{
    struct fixture *f = *state;
    take_turns(f, 40);
    stop(f);
    const size_t sizes[] = {1, 7, 100, 4096, f->script.count};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        cut(f, 0, sizes[i]);
        assert_lacks_only(f, 0, 0);
        assert_int_equal(f->fresh_count, 1);
        assert_false(begins_with_gap(f));
    }
}

static void a_stream_of_the_target_alone_is_not_changed(void **state)
{
    struct fixture *f = *state;
    f->pid = TARGET;
    run(f);
    switch_to(f, TARGET);
    add_psb(f, false);
    run(f);
    stop_and_cut(f);
    assert_int_equal(f->out.count, f->script.count);
    assert_memory_equal(f->out.items, f->script.items, f->script.count);
}

static void a_stream_of_others_leaves_nothing(void **state)
{
    struct fixture *f = *state;
    run(f);
    switch_to(f, 0);
    add_psb(f, false);
    switch_to(f, BYSTANDER);
    run(f);
    stop_and_cut(f);
    assert_int_equal(f->out.count, 0);
}

static void a_ring_that_wrapped_anywhere_shows_a_gap_and_then_only_the_target(void **state)
{
    struct fixture *f = *state;
    take_turns(f, 12);
    stop(f);
    for (size_t start = 20; start < f->script.count; start++) {
        cut(f, start, f->script.count);
        struct sightings seen = read_output(f);
        assert_lacks_only(f, 0, f->wanted.list.count - seen.list.count);
        assert_true(!memcmp(f->script.items + start, "\x02\x82\x02\x82", 4) || begins_with_gap(f) ||
                    f->script.count - start < PSB_BYTES);
        vec_fini(&seen.list);
    }
}

static void where_records_were_lost_there_is_a_gap(void **state)
{
    struct fixture *f = *state;
    take_turns(f, 4);
    switch_to(f, TARGET);
    const size_t first = f->wanted.list.count;
    f->loses_records = true;
    run(f);
    take_turns(f, 4);
    pass_time(f, SWITCH_TICKS);
    f->loses_records = false;
    add_record(f, (struct perf_record){.type = PERF_RECORD_LOST});
    const size_t end = f->wanted.list.count;
    take_turns(f, 4);
    stop_and_cut(f);
    assert_lacks_only(f, first, end);
    assert_int_equal(f->fresh_count, 2);
}

static void a_loss_at_the_end_is_a_gap_too(void **state)
{
    struct fixture *f = *state;
    take_turns(f, 4);
    switch_to(f, TARGET);
    const size_t first = f->wanted.list.count;
    f->loses_records = true;
    take_turns(f, 5);
    stop_and_cut(f);
    assert_lacks_only(f, first, f->wanted.list.count);
    assert_int_equal(f->fresh_count, 2);
}

static void a_switch_that_went_unreported_is_seen_in_the_next_record(void **state)
{
    struct fixture *f = *state;
    switch_to(f, TARGET);
    f->pid = BYSTANDER;
    run(f);
    f->pid = BYSTANDER + 1;
    switch_to(f, TARGET);
    run(f);
    stop_and_cut(f);
    assert_lacks_only(f, 0, 0);
    assert_true(begins_with_gap(f));
}

static void a_target_that_has_been_reaped_keeps_its_last_turn(void **state)
{
    struct fixture *f = *state;
    switch_to(f, TARGET);
    run(f);
    f->pid = TID_UNKNOWN;
    switch_to(f, BYSTANDER);
    run(f);
    stop_and_cut(f);
    assert_lacks_only(f, 0, 0);
}

static void code_too_close_to_a_switch_is_nobodys(void **state)
{
    struct fixture *f = *state;
    pass_time(f, SWITCH_TICKS);
    enter_user_code(f);
    leave_user_code(f);
    add_record(f, (struct perf_record){PERF_RECORD_SWITCH, .context_switch.out = true});
    pass_time(f, 100);
    f->pid = TARGET;
    add_record(f, (struct perf_record){.type = PERF_RECORD_SWITCH});
    pass_time(f, SWITCH_TICKS);
    run(f);
    stop_and_cut(f);
    assert_lacks_only(f, 0, 0);
    assert_true(begins_with_gap(f));
}

static void after_an_overflow_no_time_is_trusted_until_the_next_psb(void **state)
{
    struct fixture *f = *state;
    switch_to(f, TARGET);
    run(f);
    const size_t first = f->wanted.list.count;
    script_packet(&f->script, (struct pt_packet){.type = ppt_ovf});
    f->last_ip = 0;
    run(f);
    const size_t end = f->wanted.list.count;
    switch_to(f, BYSTANDER);
    add_psb(f, false);
    take_turns(f, 2);
    stop_and_cut(f);
    assert_lacks_only(f, first, end);
    assert_int_equal(f->fresh_count, 2);
}

static void pt_older_than_the_owners_that_are_kept_is_dropped(void **state)
{
    struct fixture *f = *state;
    f->owners.limit = 4;
    take_turns(f, 8); /* forgets five times, and so the target's first two turns */
    stop_and_cut(f);
    assert_lacks_only(f, 0, f->wanted.list.count / 2);
    assert_true(begins_with_gap(f));
}

static void without_times_a_segment_with_a_switch_but_no_restart_is_dropped(void **state)
{
    struct fixture *f = *state;
    f->cut.can_split = false;
    f->owners.needs_restarts = true;
    f->pid = TARGET;
    run(f);
    add_record(f, (struct perf_record){PERF_RECORD_SWITCH, .context_switch.out = true});
    add_record(f, (struct perf_record){.type = PERF_RECORD_AUX});
    add_record(f, (struct perf_record){.type = PERF_RECORD_SWITCH});
    run(f);
    add_psb(f, false);
    const size_t first = f->wanted.list.count;
    run(f);
    switch_to(f, TARGET);
    run(f);
    add_psb(f, false);
    const size_t end = f->wanted.list.count;
    run(f);
    stop_and_cut(f);
    assert_lacks_only(f, first, end);
    assert_int_equal(f->fresh_count, 2);
}

static void a_full_ring_is_marked_even_if_others_filled_it(void **state)
{
    struct fixture *f = *state;
    run(f);
    stop(f);
    pt_cut_take(&f->cut, &(struct pt_piece){f->script.items, f->script.count, f->tsc,
                                            .flags = PT_PIECE_FRESH | PT_PIECE_LOST_AFTER});
    assert_int_equal(f->out.count, 0);
    assert_int_equal(f->lost_count, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_targets_packets_stay_with_their_times_in_pieces_of_any_size),
        TEST(a_stream_of_the_target_alone_is_not_changed),
        TEST(a_stream_of_others_leaves_nothing),
        TEST(a_ring_that_wrapped_anywhere_shows_a_gap_and_then_only_the_target),
        TEST(where_records_were_lost_there_is_a_gap),
        TEST(a_loss_at_the_end_is_a_gap_too),
        TEST(a_switch_that_went_unreported_is_seen_in_the_next_record),
        TEST(a_target_that_has_been_reaped_keeps_its_last_turn),
        TEST(code_too_close_to_a_switch_is_nobodys),
        TEST(after_an_overflow_no_time_is_trusted_until_the_next_psb),
        TEST(pt_older_than_the_owners_that_are_kept_is_dropped),
        TEST(without_times_a_segment_with_a_switch_but_no_restart_is_dropped),
        TEST(a_full_ring_is_marked_even_if_others_filled_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
