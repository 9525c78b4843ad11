#include "tests/support/unit.h"

#include "base/alloc.h"
#include "base/vec.h"
#include "record/kernel/cpu_rings.h"
#include "record/kernel/records.h"

#include <string.h>

#define RING_BYTES (16 * KIB)

static void raw_states_are_decoded_by_their_bits(void **state)
{
    (void)state;
    assert_int_equal(kernel_thread_state(0x1, false), THREAD_SLEEPING);
    assert_int_equal(kernel_thread_state(0x2001, false), THREAD_SLEEPING); /* freezable */
    assert_int_equal(kernel_thread_state(0x2, false), THREAD_UNINTERRUPTIBLE);
    assert_int_equal(kernel_thread_state(0x102, false), THREAD_UNINTERRUPTIBLE);
    assert_int_equal(kernel_thread_state(0x1000, false), THREAD_UNINTERRUPTIBLE);
    assert_int_equal(kernel_thread_state(0x402, false), THREAD_IDLE);
    assert_int_equal(kernel_thread_state(0x104, false), THREAD_STOPPED);
    assert_int_equal(kernel_thread_state(0x8, false), THREAD_TRACED);
    assert_int_equal(kernel_thread_state(0x40, false), THREAD_PARKED);
    assert_int_equal(kernel_thread_state(0x8000, false), THREAD_FROZEN);
    assert_int_equal(kernel_thread_state(0x80, false), THREAD_DEAD);
}

static void preemption_while_preparing_to_sleep_is_runnable(void **state)
{
    (void)state;
    assert_int_equal(kernel_thread_state(0x1, true), THREAD_RUNNABLE);
    assert_int_equal(kernel_thread_state(0x2, true), THREAD_RUNNABLE);
}

static void a_switch_in_the_running_state_is_runnable_without_the_flag(void **state)
{
    (void)state;
    assert_int_equal(kernel_thread_state(0, false), THREAD_RUNNABLE);
}

static void a_state_that_a_remote_waker_changed_is_still_a_sleep(void **state)
{
    (void)state;
    assert_int_equal(kernel_thread_state(0x200, false), THREAD_SLEEPING);
}

static struct event decode_exit(uint32_t number)
{
    const __u64 record[RECORD_MAX_WORDS] = {RECORD_SYSCALL_EXIT, (uint64_t)number << 32 | 7};
    struct event event = {0};
    assert_true(kernel_record_decode(record, &event));
    return event;
}

static void syscall_numbers_keep_their_abi(void **state)
{
    (void)state;
    assert_int_equal(decode_exit(RECORD_SYSCALL_I386 | 20).exit.abi, ABI_I386);
    assert_int_equal(decode_exit(RECORD_SYSCALL_I386 | 20).exit.number, 20);
    assert_int_equal(decode_exit(0x40000027).exit.abi, ABI_X86_64);
    assert_int_equal(decode_exit(0x40000027).exit.number, 0x40000027);
    assert_int_equal(decode_exit(UINT32_MAX).exit.number, UINT32_MAX);
}

/* One CPU's rings, and what was read from them. */
struct bench {
    struct cpu_state cpu;
    struct ring_segment segments[RINGS_PER_CPU * 4];
    struct cpu_rings rings;
    struct event_sink sink;
    VEC(struct event) events;
};

static void keep(void *bench, const struct event *event)
{
    *vec_add(&((struct bench *)bench)->events) = *event;
}

static void bench_init(struct bench *bench)
{
    *bench =
        (struct bench){.rings = {&bench->cpu, bench->segments, 1, 0, NULL}, .sink = {keep, bench}};
    const struct ring_plan plan = {RING_BYTES, {.items = (uint32_t[]){0}, .count = 1}};
    assert_int_equal(cpu_rings_segment_count(1, &plan), ARRAY_SIZE(bench->segments));
    cpu_rings_lay_out(&bench->rings, &plan);
}

static void empty_cpu_slots_take_little_memory(void **state)
{
    (void)state;
    const struct ring_plan plan = {2 * MIB, {.items = (uint32_t[]){0, 2}, .count = 2}};
    const uint32_t segment_count = cpu_rings_segment_count(240, &plan);
    assert_in_range(segment_count * sizeof(struct ring_segment), 4 * MIB, 28 * MIB);

    static struct cpu_state cpus[240];
    struct ring_segment *segments = xcalloc(segment_count, sizeof(*segments));
    struct cpu_rings rings = {.cpus = cpus, .segments = segments, .cpu_count = ARRAY_SIZE(cpus)};
    cpu_rings_lay_out(&rings, &plan);
    assert_int_equal(cpus[0].rings[0].size_words * sizeof(uint64_t), 2 * MIB);
    assert_int_equal(cpus[1].rings[0].size_words * sizeof(uint64_t), 64 * KIB);
    assert_int_equal(cpus[2].rings[0].size_words * sizeof(uint64_t), 2 * MIB);
    const struct cpu_ring *last = &cpus[239].rings[RINGS_PER_CPU - 1];
    assert_int_equal(last->first_segment + last->size_words / SEGMENT_WORDS, segment_count);
    cpu_rings_fini(&rings);
    free(segments);
}

static void write_record(struct bench *bench, uint64_t time_ns, enum record_kind kind,
                         uint64_t second, uint64_t third)
{
    struct cpu_ring *ring = &bench->cpu.rings[1];
    assert_true(ring->size_words > 0);
    const uint64_t position = ring->head_words % ring->size_words;
    const __u64 words[] = {time_ns << STAMP_TIME_SHIFT | 3 << STAMP_WORDS_SHIFT | kind, second,
                           third};
    struct ring_segment *segment = &bench->segments[ring->first_segment + position / SEGMENT_WORDS];
    memcpy(&segment->words[position % SEGMENT_WORDS], words, sizeof(words));
    ring->head_words += ARRAY_SIZE(words);
}

static void records_survive_the_ends_of_segments_ring_and_stamp(void **state)
{
    (void)state;
    const uint64_t first_ns = (UINT64_C(3) << 48) - 1000;
    struct bench bench;
    bench_init(&bench);
    for (uint64_t i = 0; i < 3000; i++) {
        write_record(&bench, first_ns + i, RECORD_SYSCALL_EXIT, 7, i);
        if (i % 300 == 299)
            cpu_rings_drain(&bench.rings, first_ns + i - 5, &bench.sink);
    }
    assert_int_equal(bench.events.count, 3000);
    for (uint64_t i = 0; i < bench.events.count; i++) {
        assert_int_equal(bench.events.items[i].time_ns, first_ns + i);
        assert_int_equal(bench.events.items[i].exit.result, i);
    }
    vec_fini(&bench.events);
    cpu_rings_fini(&bench.rings);
}

static void losses_are_passed_on_in_our_time_namespace(void **state)
{
    (void)state;
    struct bench bench;
    bench_init(&bench);
    bench.rings.clock_offset_ns = -1000;
    write_record(&bench, 5400, RECORD_LOST, 5000, 17);
    bench.cpu.rings[0].lost_since_ns = 7000;
    bench.cpu.rings[0].lost_count = 3;
    cpu_rings_drain(&bench.rings, 8000, &bench.sink);
    cpu_rings_drain_last_losses(&bench.rings, 8000, &bench.sink);

    assert_int_equal(bench.events.count, 2);
    const struct event *lost = bench.events.items;
    assert_int_equal(lost[0].kind, EVENT_LOST);
    assert_int_equal(lost[0].time_ns, 4000);
    assert_int_equal(lost[0].lost.duration_ns, 400);
    assert_int_equal(lost[0].lost.count, 17);
    assert_int_equal(lost[1].time_ns, 6000);
    assert_int_equal(lost[1].lost.duration_ns, 2000);
    assert_int_equal(lost[1].lost.count, 3);
    vec_fini(&bench.events);
    cpu_rings_fini(&bench.rings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(raw_states_are_decoded_by_their_bits),
        cmocka_unit_test(preemption_while_preparing_to_sleep_is_runnable),
        cmocka_unit_test(a_switch_in_the_running_state_is_runnable_without_the_flag),
        cmocka_unit_test(a_state_that_a_remote_waker_changed_is_still_a_sleep),
        cmocka_unit_test(syscall_numbers_keep_their_abi),
        cmocka_unit_test(records_survive_the_ends_of_segments_ring_and_stamp),
        cmocka_unit_test(empty_cpu_slots_take_little_memory),
        cmocka_unit_test(losses_are_passed_on_in_our_time_namespace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
