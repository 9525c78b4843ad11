/* Scripted PT to branches. Each test runs both engines, and says whether the graph was enough. */
#include "pt/batch.h"
#include "tests/support/pt_scene.h"

#include <inttypes.h>
#include <stdio.h>

/* clang-format off */
__asm__(".pushsection .text\n"
        FUNCTION("pick", "call *%rax; pick_2: jmp pick")
        FUNCTION("leaf", "nop; leaf_2: ret")
        FUNCTION("outer", "call inner; outer_2: call leaf; outer_3: ret")
        FUNCTION("inner", "nop; inner_2: ret")
        FUNCTION("test", "jne test_2; call leaf; test_2: ret")
        FUNCTION("lock", "xbegin lock_4; lock_2: call leaf; xend; lock_3: call inner; lock_4: ret")
        FUNCTION("say", "call leaf; ptwrite %rax; call inner; say_1: ptwrite %eax; say_2: ret")
        FUNCTION("head", "nop; nop")
        FUNCTION("body", "nop; call 1f; 1: pop %rax; body_2: ret")
        FUNCTION("handler", "nop; iretq")
        FUNCTION("hop", "jmp 2f; 1: nop; hop_2: nop; jmp 3f; 2: jmp 1b; 3: call leaf; ret")
        FUNCTION("ping", "jmp pong")
        FUNCTION("pong", "jmp ping")
        FUNCTION("retry", "xbegin retry; retry_2: xend; retry_3: nop; jmp retry")
        ".popsection");
/* clang-format on */
extern const char pick[], pick_2[], leaf[], leaf_2[], outer[], outer_2[], outer_3[], inner[],
    inner_2[], test[], test_2[], lock[], lock_2[], lock_3[], lock_4[], say[], say_1[], say_2[],
    head[], body_2[], handler[], hop[], hop_2[], ping[], retry[], retry_2[], retry_3[];

#define UNMAPPED ((const void *)0x1000)
#define KERNEL UINT64_C(0xffffffff81000000)
#define SKYLAKE ((struct pt_setup){.family = 6, .model = 0x4e})

static void print_branch(FILE *out, const struct branch *branch)
{
    static const char *const KINDS[] = {
        [BRANCH_CALL] = "call",     [BRANCH_RETURN] = "ret",    [BRANCH_JUMP] = "jump",
        [BRANCH_SYSCALL] = "sys",   [BRANCH_INTERRUPT] = "irq", [BRANCH_STOP] = "stop",
        [BRANCH_START] = "start",   [BRANCH_SYNC] = "sync",     [BRANCH_ABORT] = "abort",
        [BRANCH_FREQUENCY] = "mhz", [BRANCH_PTWRITE] = "write"};
    if (branch->kind == BRANCH_GAP) {
        const char *colon = strchr(branch->reason, ':');
        fprintf(out, " <%s>", colon ? colon + 2 : branch->reason);
        return;
    }
    fprintf(out, " %s", branch->flags & BRANCH_RESUMES ? "iret" : KINDS[branch->kind]);
    if (branch->kind == BRANCH_FREQUENCY || branch->kind == BRANCH_PTWRITE)
        fprintf(out, ":%" PRIu64, branch->to);
    else if (branch->function)
        fprintf(out, ":%s", branch->function->name);
    if (branch->flags & BRANCH_IN_TRANSACTION)
        fputc('*', out);
}

/* Leaves out bare times, and shows a gap once. */
static void assert_branches(struct pt_scene *f, const char *expected)
{
    char text[1024] = " ";
    pt_scene_decode(f);
    FILE *out = fmemopen(text, sizeof(text), "w");
    assert_non_null(out);
    vec_foreach(branch, &f->branches)
        if (branch->kind != BRANCH_TIME &&
            (branch->kind != BRANCH_GAP || branch == f->branches.items ||
             branch[-1].kind != BRANCH_GAP))
            print_branch(out, branch);
    fclose(out);
    assert_string_equal(text + 1, expected);
}

static void assert_graph_gives(struct pt_scene *f, const char *expected)
{
    assert_branches(f, expected);
    assert_int_equal(f->decoded.libipt_bytes, 0);
}

static void assert_libipt_takes_over(struct pt_scene *f, const char *expected)
{
    assert_branches(f, expected);
    assert_int_not_equal(f->decoded.libipt_bytes, 0);
}

static struct buffer *begin_at(struct pt_scene *f, const void *ip)
{
    if (!f->model)
        QUIET_SCENE(f);
    f->rings[0].count = f->pt.pieces.count = 0;
    script_psb(&f->rings[0], 100, ip);
    return &f->rings[0];
}

static void decoding_resumes_at_the_first_address_after_unmapped_code(void **state)
{
    struct buffer *pt = begin_at(*state, pick);
    script_tip(pt, UNMAPPED);
    script_tnt(pt, "TNT");
    script_tip(pt, UNMAPPED);
    script_tip(pt, outer);
    script_tnt(pt, "TTT");
    script_tip(pt, leaf);
    script_interrupt(pt, 200, leaf_2);
    assert_graph_gives(*state, "sync:pick call <the code is not in the recording> sync:outer "
                               "call:inner ret:outer call:leaf ret:outer "
                               "<a return's call lies before a gap> sync:leaf stop");
}

static void after_a_mismatch_or_damage_libipt_resumes_at_the_next_address(void **state)
{
    struct buffer *pt = begin_at(*state, test);
    script_tip(pt, outer);
    script_interrupt(pt, 200, inner_2);
    assert_libipt_takes_over(
        *state, "sync:test <the trace does not match the code> sync:outer call:inner stop");

    pt = begin_at(*state, test);
    script_tnt(pt, "T");
    buffer_bytes(pt, "\x02\xff\x06", 3);
    script_tip(pt, outer);
    script_interrupt(pt, 200, inner_2);
    assert_libipt_takes_over(*state, "sync:test <bad packet> sync:outer call:inner stop");
}

static void a_psb_that_the_code_does_not_lead_to_is_a_gap(void **state)
{
    script_psb(begin_at(*state, test), 200, inner);
    assert_libipt_takes_over(*state, "sync:test <the trace does not match the code> sync:inner");
}

/* inner returns to outer_3, not to its caller. The next return then tells the rules apart. */
static void returns_are_followed_by_whichever_rule_fits(void **state)
{
    struct buffer *pt = begin_at(*state, pick);
    script_tip(pt, outer);
    script_tip(pt, outer_3);
    script_tnt(pt, "T");
    script_packet(pt, (struct pt_packet){
                          ppt_tip, .payload.ip = {pt_ipc_update_32, (uint32_t)(uintptr_t)test}});
    script_tnt(pt, "TT");
    script_interrupt(pt, 200, pick_2);
    assert_graph_gives(
        *state, "sync:pick call:outer call:inner ret:outer ret:pick call:test ret:pick stop");

    pt = begin_at(*state, pick);
    script_tip(pt, outer);
    script_tip(pt, outer_3);
    script_tnt(pt, "TTT");
    script_interrupt(pt, 200, pick_2);
    assert_graph_gives(*state, "sync:pick call:outer call:inner ret:outer ret:outer call:leaf "
                               "ret:outer ret:pick stop");
}

static void a_target_may_come_after_later_outcomes(void **state)
{
    struct buffer *pt = begin_at(*state, pick);
    script_tnt(pt, "NTTTT");
    script_tip(pt, test);
    script_tip(pt, test);
    script_interrupt(pt, 200, pick);
    assert_graph_gives(*state,
                       "sync:pick call:test call:leaf ret:test ret:pick call:test ret:pick stop");
}

static void code_may_fall_into_a_function_and_call_its_next_instruction(void **state)
{
    struct buffer *pt = begin_at(*state, pick);
    script_tip(pt, head);
    script_tnt(pt, "T");
    script_interrupt(pt, 200, pick_2);
    assert_graph_gives(*state, "sync:pick call:head jump:body call:body ret:pick stop");
}

static void an_interrupt_is_found_among_jumps_and_returns_to_its_place(void **state)
{
    struct buffer *pt = begin_at(*state, hop);
    script_fup(pt, hop_2);
    script_tip(pt, handler);
    script_tip(pt, hop_2);
    script_interrupt(pt, 200, leaf_2);
    assert_graph_gives(*state, "sync:hop irq:handler iret:hop call:leaf stop");
}

static void a_transaction_marks_its_branches_and_may_abort(void **state)
{
    struct buffer *pt = begin_at(*state, lock);
    script_transaction(pt, true, false, lock_2);
    script_tnt(pt, "T");
    script_transaction(pt, false, false, lock_3);
    script_interrupt(pt, 200, inner_2);
    assert_graph_gives(*state, "sync:lock call:leaf* ret:lock* call:inner stop");

    pt = begin_at(*state, lock);
    script_transaction(pt, true, false, lock_2);
    script_transaction(pt, false, true, leaf_2);
    script_tip(pt, lock_4);
    script_interrupt(pt, 200, lock_4);
    assert_graph_gives(*state, "sync:lock call:leaf* abort:lock stop");
}

static void a_circle_that_takes_no_packet_is_left_at_once(void **state)
{
    struct buffer *pt = begin_at(*state, ping);
    script_tip(pt, outer);
    script_interrupt(pt, 200, inner_2);
    assert_libipt_takes_over(*state,
                             "sync:ping jump:pong jump:ping jump:pong "
                             "<the trace does not match the code> sync:outer call:inner stop");
}

static void a_circle_may_have_events_and_no_other_packets(void **state)
{
    struct buffer *pt = begin_at(*state, retry);
    for (int lap = 0; lap < 20; lap++) {
        script_transaction(pt, true, false, retry_2);
        script_transaction(pt, false, false, retry_3);
    }
    script_interrupt(pt, 200, retry);
    assert_graph_gives(*state, "sync:retry stop");
}

static void ptwrite_and_frequency_keep_their_places(void **state)
{
    struct buffer *pt = begin_at(*state, say);
    script_ratio(pt, 26);
    script_tnt(pt, "T");
    script_packet(pt, (struct pt_packet){ppt_ptw, .payload.ptw = {UINT64_C(1) << 40, .plc = 1}});
    script_ratio(pt, 26);
    script_tnt(pt, "T");
    script_ratio(pt, 8);
    script_packet(pt, (struct pt_packet){ppt_ptw, .payload.ptw = {7, .ip = 1}});
    script_fup(pt, say_1);
    script_interrupt(pt, 200, say_2);
    assert_graph_gives(*state, "sync:say mhz:2600 call:leaf ret:say write:1099511627776 "
                               "call:inner ret:say mhz:800 write:7 stop");
}

static void ptwrite_needs_no_packet(void **state)
{
    struct buffer *pt = begin_at(*state, say);
    script_tnt(pt, "TT");
    script_interrupt(pt, 200, say_2);
    assert_graph_gives(*state, "sync:say call:leaf ret:say call:inner ret:say stop");
}

static void an_overflow_may_end_with_tracing_on_or_off(void **state)
{
    struct buffer *pt = begin_at(*state, outer);
    script_tnt(pt, "T");
    script_overflow(pt, 200, test);
    script_tnt(pt, "T");
    script_packet(pt, (struct pt_packet){.type = ppt_ovf});
    script_enable(pt, 300, leaf);
    script_interrupt(pt, 400, leaf_2);
    assert_graph_gives(*state, "sync:outer call:inner ret:outer <PT overflow> sync:test "
                               "<PT overflow> start:leaf stop");
}

static void errata_are_left_to_libipt(void **state)
{
    struct pt_scene *f = *state;
    f->pt.setup = SKYLAKE;
    /* BDM70: a PSB says that tracing is on just before it is. */
    struct buffer *pt = begin_at(f, outer);
    script_enable(pt, 150, outer);
    script_interrupt(pt, 200, inner);
    assert_libipt_takes_over(f, "start:outer call:inner stop");

    /* SKD010: no FUP follows an overflow. libipt's own workaround ends at the first outcome. */
    for (int with_outcomes = 0; with_outcomes < 2; with_outcomes++) {
        pt = begin_at(f, leaf);
        script_packet(pt, (struct pt_packet){.type = ppt_ovf});
        if (with_outcomes)
            script_tnt(pt, "NT");
        script_tip(pt, outer);
        script_interrupt(pt, 200, inner);
        assert_libipt_takes_over(f, "sync:leaf <PT overflow> sync:outer call:inner stop");
        assert_int_equal(f->decoded.breaks, 1);
        assert_int_equal(f->decoded.losses, 1);
    }
}

static void processes_may_have_different_code_at_one_address(void **state)
{
    struct pt_scene *f = *state;
    struct event shifted = f->map;
    shifted.tid = OTHER;
    shifted.map.offset += (uint64_t)(outer - leaf);
    SCENE(f, 900000, ev_target(0, OTHER, OTHER, "other"), shifted,
          ev_switch(300000, 0, A, THREAD_RUNNABLE, OTHER));
    struct buffer *pt = begin_at(f, leaf);
    script_interrupt(pt, 200, leaf_2);
    script_enable(pt, 400000, leaf);
    script_interrupt(pt, 400100, inner - (outer - leaf));
    assert_graph_gives(f, "sync:leaf stop start:outer call:inner stop");
}

static const void *in_kernel(uint64_t offset)
{
    return (const void *)(uintptr_t)(KERNEL + offset);
}

static void a_text_poke_changes_a_loop_that_is_running(void **state)
{
    static const uint8_t nop[] = {0x0f, 0x1f, 0x44, 0, 0}, call[] = {0xe8, 0x3b, 0, 0, 0};
    static const uint8_t spin[] = {0x0f, 0x1f, 0x44, 0, 0, 0x75, 0xf9, 0xc3}, ret[] = {0xc3};
    struct pt_scene *f = *state;
    struct module *kernel = module_set_get(
        f->modules,
        module_set_add(f->modules, &(struct module_identity){MODULE_KERNEL, .path = "k"}));
    module_add_load(kernel, &(struct code_load){1, KERNEL, sizeof(spin), "spin", false, spin, 2});
    module_add_load(kernel, &(struct code_load){1, KERNEL + 0x40, 1, "hook", false, ret, 2});
    module_add_patch(kernel, &(struct code_patch){500, KERNEL, nop, call, 5, 5});
    module_add_patch(kernel, &(struct code_patch){800, KERNEL, call, nop, 5, 5});
    struct buffer *pt = begin_at(f, in_kernel(0));
    script_tnt(pt, "TT");
    script_tsc(pt, 600);
    script_tnt(pt, "TTT");
    script_tsc(pt, 900);
    script_tnt(pt, "TTTN");
    script_interrupt(pt, 950, in_kernel(7));
    assert_graph_gives(f, "sync:spin call:hook ret:spin call:hook ret:spin stop");
}

static void add_turns(struct buffer *pt, uint64_t first_tsc, uint64_t count)
{
    for (uint64_t tsc = first_tsc; tsc < first_tsc + 100 * count; tsc += 100) {
        script_psb(pt, tsc, pick);
        script_tip(pt, outer);
        script_tnt(pt, "TTT");
    }
}

static void many_batches_of_two_rings_come_out_in_order(void **state)
{
    struct pt_scene *f = *state;
    SCENE(f, 1000000, ev_switch(1, 1, 0, THREAD_RUNNABLE, B));
    add_turns(&f->rings[0], 100, 4000);
    add_turns(&f->rings[1], 150, 4000);
    pt_scene_decode(f);
    assert_int_equal(f->counts.calls, 3 * 8000);
    assert_int_equal(f->counts.decode_errors, 0);
    for (size_t i = 1; i < f->branches.count; i++)
        assert_true(f->branches.items[i - 1].time_ns <= f->branches.items[i].time_ns);
}

/* Slices of 1 ms on each CPU. A and B swap twice, and B dies after its third. */
static void threads_that_migrate_and_die_are_built_alike_by_any_number_of_jobs(void **state)
{
    struct pt_scene *f = *state;
    SCENE(
        f, 6000000, ev_switch(1, 1, 0, THREAD_RUNNABLE, B),
        ev_switch(1000000, 0, A, THREAD_RUNNABLE, 0), ev_switch(1000001, 1, B, THREAD_RUNNABLE, A),
        ev_switch(1000002, 0, 0, THREAD_RUNNABLE, B), ev_switch(2000000, 1, A, THREAD_RUNNABLE, 0),
        ev_switch(2000001, 0, B, THREAD_RUNNABLE, A), ev_switch(2000002, 1, 0, THREAD_RUNNABLE, B),
        ev_exit(3000000, 1, B), ev_switch(3000001, 1, B, THREAD_DEAD, 0));
    for (uint64_t tsc = 100; tsc < 5000000; tsc += 500) {
        for (size_t cpu = 0; cpu < (tsc < 3000000 ? 2 : 1); cpu++) {
            script_psb(&f->rings[cpu], tsc, NULL);
            script_enable(&f->rings[cpu], tsc + 10, pick);
            script_tip(&f->rings[cpu], outer);
            script_tnt(&f->rings[cpu], "TTT");
            script_interrupt(&f->rings[cpu], tsc + 90, pick);
        }
    }
    char *texts[2] = {0};
    for (f->options.jobs = 1; f->options.jobs < 10; f->options.jobs += 4) {
        pt_scene_decode(f);
        assert_int_equal(f->counts.calls, 3 * (10000 + 6000));
        for (uint32_t i = 0; i < 2; i++) {
            const char *text = span_log_timed_text(f->log, model_find_thread(f->model, A + i, 0));
            texts[i] = texts[i] ? texts[i] : xstrdup(text);
            assert_true(strcmp(text, texts[i]) == 0);
            size_t count = 0;
            for (; (text = strstr(text, "outer@")); text++)
                count++;
            assert_int_equal(count, i ? 6000 : 10000);
        }
    }
    free(texts[0]);
    free(texts[1]);
}

/* Fails unless it gives the scene's branches. Gives the size of the graph. */
static size_t decode_as_one_batch(struct pt_scene *f, size_t graph_limit_bytes)
{
    pt_scene_decode(f);
    const struct pt_inputs inputs = {.data = &f->pt, .model = f->model, .modules = f->modules};
    struct graph_store *graphs = graph_store_new(graph_limit_bytes);
    struct batch_decoder *decoder = batch_decoder_new(&inputs, graphs);
    struct batch *batch = xcalloc(1, sizeof(*batch));
    struct segment_reader reader = {0};
    *vec_add(&reader.pieces) = f->pt.pieces.items;
    for (struct pt_segment segment; segment_reader_next(&reader, &segment);)
        batch_add(batch, &segment);
    batch_decode(decoder, batch);
    assert_int_equal(batch->list.branches.count, f->branches.count);
    for (size_t i = 0; i < f->branches.count; i++)
        assert_memory_equal(&batch->list.branches.items[i], &f->branches.items[i],
                            offsetof(struct branch, flags) + 1);
    struct graph *graph = graph_acquire(graphs);
    const size_t size_bytes = graph_size_bytes(graph);
    graph_release(graphs, graph);
    segment_reader_fini(&reader);
    batch_free(batch);
    batch_decoder_free(decoder);
    graph_store_free(graphs);
    return size_bytes;
}

static void a_graph_that_is_too_large_starts_afresh_to_no_effect(void **state)
{
    struct pt_scene *f = *state;
    QUIET_SCENE(f);
    add_turns(&f->rings[0], 100, 5);
    assert_int_equal(decode_as_one_batch(f, 0), 0);
}

static void a_file_that_is_mapped_elsewhere_too_adds_nothing_to_the_graph(void **state)
{
    struct pt_scene *f = *state;
    const uint64_t shift = 64 * MIB;
    struct event moved = f->map;
    moved.tid = OTHER;
    moved.map.address += shift;
    SCENE(f, 900000, ev_target(0, OTHER, OTHER, "other"), moved,
          ev_switch(300000, 0, A, THREAD_RUNNABLE, OTHER));
    struct buffer *pt = begin_at(f, outer);
    script_tnt(pt, "T");
    script_interrupt(pt, 200, leaf_2);
    const size_t size_bytes = decode_as_one_batch(f, MIB);
    assert_int_not_equal(size_bytes, 0);

    f->pt.pieces.count = 0;
    script_enable(pt, 400000, (const void *)((uintptr_t)outer + shift));
    script_tnt(pt, "T");
    script_interrupt(pt, 400100, (const void *)((uintptr_t)leaf_2 + shift));
    assert_graph_gives(f, "sync:outer call:inner ret:outer call:leaf stop "
                          "start:outer call:inner ret:outer call:leaf stop");
    assert_int_equal(decode_as_one_batch(f, MIB), size_bytes);
}

/* The mapping is so long that it takes two regions, which meet within `hop`. */
static void a_function_may_lie_in_two_regions(void **state)
{
    struct pt_scene *f = *state;
    const uint64_t before = REGION_MAX_BYTES - ((uintptr_t)hop_2 - f->map.map.address);
    f->map.map.address -= before;
    f->map.map.offset -= before;
    f->map.map.size_bytes += before;
    struct buffer *pt = begin_at(f, hop);
    script_tnt(pt, "T");
    script_tip(pt, outer_2);
    script_interrupt(pt, 200, leaf_2);
    assert_graph_gives(f, "sync:hop call:leaf ret:hop ret:outer call:leaf stop");
}

static void segments_far_from_every_window_are_skipped(void **state)
{
    struct pt_scene *f = *state;
    QUIET_SCENE(f);
    add_turns(&f->rings[0], 100, 100);
    const size_t segment_bytes = f->rings[0].count / 100;
    const struct pt_window windows[] = {{7050, 7060}, {2050, 2150}, {2060, 2070}};
    f->options = (struct decode_options){.windows = windows, .window_count = 3, .margin_bytes = 1};
    pt_scene_decode(f);
    assert_int_equal(f->counts.calls, 3 * (4 + 3));
    assert_int_equal(f->counts.pt_skipped_bytes, (100 - 4 - 3) * segment_bytes);
    assert_int_equal(f->counts.pt_bytes, f->rings[0].count);
    assert_int_equal(f->counts.decode_errors, 0);
    const char *text = span_log_timed_text(f->log, model_find_thread(f->model, A, 0));
    assert_non_null(strstr(text, "<PT not decoded>@100-1900"));
    assert_non_null(strstr(text, "<PT not decoded>@2300-6900"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(decoding_resumes_at_the_first_address_after_unmapped_code),
        SCENE_TEST(after_a_mismatch_or_damage_libipt_resumes_at_the_next_address),
        SCENE_TEST(a_psb_that_the_code_does_not_lead_to_is_a_gap),
        SCENE_TEST(returns_are_followed_by_whichever_rule_fits),
        SCENE_TEST(a_target_may_come_after_later_outcomes),
        SCENE_TEST(code_may_fall_into_a_function_and_call_its_next_instruction),
        SCENE_TEST(an_interrupt_is_found_among_jumps_and_returns_to_its_place),
        SCENE_TEST(a_transaction_marks_its_branches_and_may_abort),
        SCENE_TEST(a_circle_that_takes_no_packet_is_left_at_once),
        SCENE_TEST(a_circle_may_have_events_and_no_other_packets),
        SCENE_TEST(ptwrite_and_frequency_keep_their_places),
        SCENE_TEST(ptwrite_needs_no_packet),
        SCENE_TEST(an_overflow_may_end_with_tracing_on_or_off),
        SCENE_TEST(errata_are_left_to_libipt),
        SCENE_TEST(processes_may_have_different_code_at_one_address),
        SCENE_TEST(a_text_poke_changes_a_loop_that_is_running),
        SCENE_TEST(many_batches_of_two_rings_come_out_in_order),
        SCENE_TEST(a_graph_that_is_too_large_starts_afresh_to_no_effect),
        SCENE_TEST(a_file_that_is_mapped_elsewhere_too_adds_nothing_to_the_graph),
        SCENE_TEST(a_function_may_lie_in_two_regions),
        SCENE_TEST(threads_that_migrate_and_die_are_built_alike_by_any_number_of_jobs),
        SCENE_TEST(segments_far_from_every_window_are_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
