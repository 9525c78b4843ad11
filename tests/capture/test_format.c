/* Format 1 binds. These numbers are from docs/dev/capture-format.md, and may only be added to. */
#include "capture/event_codec.h"

#include "bpf/abi/limits.h"
#include "tests/support/unit.h"

/* Field n has the value n + 1. The widths are in bytes, from field 2 on. */
static const struct {
    const char *widths;
    struct event event;
} KINDS[] = {
    [0] = {"888841",
           {.kind = EVENT_SYSCALL_ENTER, .enter = {.args = {3, 4, 5, 6}, .number = 7, .abi = 8}}},
    [1] = {"841", {.kind = EVENT_SYSCALL_EXIT, .exit = {.result = 3, .number = 4, .abi = 5}}},
    [2] = {"411221",
           {.kind = EVENT_SWITCH,
            .sched_switch = {.next_tid = 3,
                             .state = 4,
                             .flags = 5,
                             .priority = 6,
                             .next_priority = 7,
                             .next_policy = 8}}},
    [3] = {"412",
           {.kind = EVENT_WAKING, .waking = {.waker_tid = 3, .context = 4, .context_number = 5}}},
    [4] = {"2", {.kind = EVENT_WAKEUP, .wakeup.target_cpu = 3}},
    [5] = {"2", {.kind = EVENT_MIGRATE, .wakeup.target_cpu = 3}},
    [6] = {"441114444",
           {.kind = EVENT_TASK,
            .task = {.pid = 3,
                     .parent_tid = 4,
                     .flags = 5,
                     .state = 6,
                     .syscall_abi = 7,
                     .syscall_plus_one = 8,
                     .quota_groups = {9, 10},
                     .cgroup = 11}}},
    [7] = {"441144144",
           {.kind = EVENT_FORK,
            .task = {.pid = 3,
                     .parent_tid = 4,
                     .flags = 5,
                     .state = 6,
                     .quota_groups = {7, 8},
                     .syscall_abi = 9,
                     .syscall_plus_one = 10,
                     .cgroup = 11}}},
    [8] = {"44", {.kind = EVENT_EXEC, .exec = {.old_tid = 3, .cgroup = 4}}},
    [9] = {"", {.kind = EVENT_EXIT}},
    [10] = {"", {.kind = EVENT_RENAME}},
    [11] = {"881", {.kind = EVENT_LOST, .lost = {.duration_ns = 3, .count = 4, .what = 5}}},
    [12] = {"1", {.kind = EVENT_SWITCH_OUT, .sched_switch.state = 3}},
    [13] = {"", {.kind = EVENT_SWITCH_IN}},
    [14] = {"8884",
            {.kind = EVENT_MAP, .map = {.address = 3, .size_bytes = 4, .offset = 5, .module = 6}}},
    [15] = {"1128",
            {.kind = EVENT_SAMPLE,
             .sample = {.kind = 3, .flags = 4, .kernel_count = 5, .age_ns = 6}}},
    [16] = {"4888",
            {.kind = EVENT_THROTTLE,
             .throttle = {.group = 3, .throttled_ns = 4, .quota_ns = 5, .period_ns = 6}}},
    [17] = {"", {.kind = EVENT_AFFINITY}},
    [18] = {"", {.kind = EVENT_FILE}},
    [19] = {"8884444",
            {.kind = EVENT_FAULTS,
             .burst = {.age_ns = 3,
                       .length_ns = 4,
                       .busy_ns = 5,
                       .count = 6,
                       .major_count = 7,
                       .reclaim_count = 8,
                       .compaction_us = 9}}},
    [20] = {"888412",
            {.kind = EVENT_INTERRUPTS,
             .burst = {.age_ns = 3,
                       .length_ns = 4,
                       .busy_ns = 5,
                       .count = 6,
                       .context = 7,
                       .context_number = 8}}},
    [21] = {"8", {.kind = EVENT_STEAL, .steal.stolen_ns = 3}},
    [22] = {"1884", {.kind = EVENT_PROBE, .probe = {.step = 3, .sp = 4, .offset = 5, .module = 6}}},
    [23] = {"88188",
            {.kind = EVENT_TRIGGER,
             .trigger = {.duration_ns = 3,
                         .freeze_delay_ns = 4,
                         .has_indicator = 5,
                         .start_tsc = 6,
                         .value = 7}}},
    [24] = {"4", {.kind = EVENT_CGROUP, .cgroup.group = 3}},
    [25] = {"21", {.kind = EVENT_PRIORITY, .priority = {.priority = 3, .policy = 4}}},
    [26] = {"411", {.kind = EVENT_STOP, .stop = {.by_tid = 3, .kind = 4, .signal = 5}}},
    [27] = {"", {.kind = EVENT_THAW}},
    [28] = {"8888411",
            {.kind = EVENT_SYSCALL_WAIT,
             .enter = {.args = {3, 4, 5, 6}, .number = 7, .abi = 8, .is_continued = 9}}},
    [29] =
        {"441188",
         {.kind = EVENT_LIMIT,
          .limit = {.group = 3, .device = 4, .setting = 5, .effect = 6, .value = 7, .age_ns = 8}}},
    [30] = {"", {.kind = EVENT_WORK}},
    [31] = {"8841244",
            {.kind = EVENT_DISK_REQUEST,
             .disk = {.age_ns = 3,
                      .queue_ns = 4,
                      .size_bytes = 5,
                      .flags = 6,
                      .weight = 7,
                      .device = 8,
                      .dirtier_tid = 9}}},
    [32] = {"18", {.kind = EVENT_TITLE, .title = {.kind = 3, .age_ns = 4}}},
    [33] = {"41", {.kind = EVENT_SERVICE, .service = {.cgroup = 3, .part = 4}}},
    [34] = {"841",
            {.kind = EVENT_WALL_CLOCK,
             .wall_clock = {.offset_ns = 3, .utc_offset_s = 4, .has_zone = 5}}},
    [35] = {"44221",
            {.kind = EVENT_SOCKET,
             .socket = {.key = 3, .flow = 4, .server_port = 5, .client_port = 6, .flags = 7}}},
    [36] = {"48441",
            {.kind = EVENT_TRANSFER,
             .transfer = {.key = 3, .waited_ns = 4, .size_bytes = 5, .sender_tid = 6, .flags = 7}}},
    [37] = {"4", {.kind = EVENT_RETRANSMIT, .trouble.subject = 3}},
    [38] = {"44", {.kind = EVENT_ACCEPT_QUEUE_FULL, .trouble = {.subject = 3, .length = 4}}},
    [39] = {"18", {.kind = EVENT_REQUEST, .request = {.source = 3, .age_ns = 4}}},
};

static void every_kind_is_written_as_documented(void **state)
{
    (void)state;
    for (size_t kind = 0; kind < ARRAY_SIZE(KINDS); kind++) {
        struct event event = KINDS[kind].event;
        event.tid = 1;
        event.cpu = 2;
        struct event_encoder *encoder = event_encoder_new(&event_schema);
        event_encoder_add(encoder, &event);
        struct buffer bytes = {0};
        event_encoder_take(encoder, &(struct chunk_packer){.stores = true}, &bytes);

        const char *widths = KINDS[kind].widths;
        const size_t count = 2 + strlen(widths);
        struct cursor in = cursor_over(bytes.items, bytes.count);
        cursor_bytes(&in, 48 + 4 * sizeof(uint32_t) + 1); /* header, sizes and slot */
        assert_int_equal(cursor_varint(&in), ((UINT64_C(1) << count) - 1) << 3 | 1);
        assert_int_equal(cursor_varint(&in), kind);
        for (size_t field = 0; field < count; field++) {
            assert_int_equal(cursor_varint(&in), 2 * (field + 1));
            assert_int_equal(event_schema.layouts[kind].fields[field].size_bytes,
                             (field < 2 ? "42"[field] : widths[field - 2]) - '0');
        }
        vec_fini(&bytes);
        event_encoder_free(encoder);
    }
}

static void assert_counts_up(const int *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(values[i], i);
}

#define ASSERT_COUNTS_UP(...) \
    assert_counts_up((const int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}) / sizeof(int))

static void stored_values_keep_their_numbers(void **state)
{
    (void)state;
    ASSERT_COUNTS_UP(THREAD_UNKNOWN, THREAD_RUNNING, THREAD_RUNNABLE, THREAD_SLEEPING,
                     THREAD_UNINTERRUPTIBLE, THREAD_IDLE, THREAD_STOPPED, THREAD_TRACED,
                     THREAD_PARKED, THREAD_FROZEN, THREAD_DEAD);
    ASSERT_COUNTS_UP(CONTEXT_TASK, CONTEXT_IRQ, CONTEXT_SOFTIRQ, CONTEXT_TIMER, CONTEXT_IPI,
                     CONTEXT_UNKNOWN);
    ASSERT_COUNTS_UP(ABI_X86_64, ABI_I386);
    ASSERT_COUNTS_UP(LOST_KERNEL_EVENTS, LOST_SAMPLES, LOST_SIDEBAND, LOST_PROBES, LOST_SYSCALLS,
                     LOST_TRANSFERS);
    ASSERT_COUNTS_UP(SAMPLE_TICK, SAMPLE_WAIT, SAMPLE_WAKE, SAMPLE_MARK);
    ASSERT_COUNTS_UP(STOP_SIGNAL, STOP_PTRACE, STOP_FREEZER);
    ASSERT_COUNTS_UP(PROBE_ENTER, PROBE_LEAVE, PROBE_RESTART, PROBE_UNWOUND);
    ASSERT_COUNTS_UP(SETTING_MEMORY_HIGH, SETTING_MEMORY_MAX, SETTING_MEMORY_V1,
                     SETTING_MEMORY_V1_WITH_SWAP, SETTING_IO_READ_BPS, SETTING_IO_WRITE_BPS,
                     SETTING_IO_READ_IOPS, SETTING_IO_WRITE_IOPS, SETTING_IO_V1_READ_BPS,
                     SETTING_IO_V1_WRITE_BPS, SETTING_IO_V1_READ_IOPS, SETTING_IO_V1_WRITE_IOPS,
                     SETTING_DIRTY_RATIO, SETTING_DIRTY_BYTES, SETTING_DIRTY_DEVICE);
    ASSERT_COUNTS_UP(EFFECT_THROTTLED, EFFECT_RECLAIMED, EFFECT_MAJOR_FAULTS, EFFECT_REFAULTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_is_written_as_documented),
        cmocka_unit_test(stored_values_keep_their_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
