/* Waits for a disk: which disk, where the time went, who kept it busy, and which limit held. */
#include "model/limits.h"
#include "model/windows.h"
#include "tests/support/plot.h"

enum {
    SERVER = 7,
    DD = 8,
    LOGGER = 9,
    JOURNAL = 10,
    KWORKER = 11,
    VDA = 254 << 20,
};

/* The server runs on CPU 0, and calls fsync. */
static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, SERVER, "server");
    plot_task(plot, DD, "dd");
    plot_task(plot, LOGGER, "logger");
    plot_task(plot, JOURNAL, "jbd2/vda1-8")->task.flags = TASK_KERNEL_THREAD;
    plot_task(plot, KWORKER, "kworker/u4:1")->task.flags = TASK_KERNEL_THREAD;
    plot_run(plot, 0, 0, SERVER);
    plot_enter(plot, 9900, 0, "fsync");
    return plot;
}

/* A write to vda. */
static struct event *request(struct plot *plot, uint32_t tid, uint64_t submitted_us,
                             uint64_t issued_us, uint64_t end_us, uint64_t size_bytes)
{
    struct event *event = plot_event(plot, EVENT_DISK_REQUEST, end_us, 0, tid);
    event->text = "vda";
    event->disk.device = VDA;
    event->disk.age_ns = US(end_us - submitted_us);
    event->disk.queue_ns = US(issued_us - submitted_us);
    event->disk.size_bytes = (uint32_t)size_bytes;
    event->disk.flags = DISK_WRITES;
    return event;
}

static struct event *by_kernel(struct event *request, const char *names)
{
    request->disk.flags |= DISK_BY_KERNEL;
    request->text = names;
    return request;
}

/* From 10 ms to 50 ms. */
static void wait_for_disk(struct plot *plot, uint16_t cpu)
{
    const uint32_t tid = plot->holders[cpu];
    plot_switch(plot, 10000, cpu, THREAD_UNINTERRUPTIBLE, 0)->sched_switch.flags = SWITCH_IO_WAIT;
    plot_wake_from(plot, 50000, tid, cpu, CONTEXT_IRQ);
    plot_run(plot, 50000, cpu, tid);
}

static const struct finding *stall_of(struct plot *plot)
{
    plot_report(plot, 60000);
    return assert_stall(plot, SERVER, "disk_io", 10000, 40000);
}

/* A request is 16 KiB of work besides its data, so this is 99 times the work of one of 4 KiB. */
#define BULK_BYTES (99 * 20 * KIB - 16 * KIB)
#define BULK_SHARE_US (40000 * 99 / 100)

static void limit(struct plot *plot, enum limit_setting setting, uint64_t value, uint64_t until_us)
{
    struct event *event = plot_event(plot, EVENT_LIMIT, until_us, 0, SERVER);
    event->text = limit_infos[setting].kind == LIMIT_KIND_IO ? "/db" : NULL;
    event->limit.group = event->text ? 5 : 0;
    event->limit.device = VDA;
    event->limit.setting = (uint8_t)setting;
    event->limit.value = value;
    event->limit.age_ns = US(until_us - 10000);
}

static void the_wait_is_split_into_queue_and_service(void **state)
{
    struct plot *plot = cast(state);
    request(plot, SERVER, 9950, 20000, 30000, 4 * KIB);
    request(plot, SERVER, 9950, 25000, 35000, 4 * KIB);
    request(plot, SERVER, 9950, 45000, 50000, 4 * KIB);
    wait_for_disk(plot, 0);
    const struct finding *stall = stall_of(plot);
    assert_string_equal(fact_of(stall, "disk")->name, "vda");
    assert_int_equal(fact_of(stall, "disk_service_ns")->number, US(15000 + 5000));
    assert_int_equal(fact_of(stall, "disk_queue_ns")->number, US(10000 + 10000));
    assert_int_equal(stall->culprits.count, 0);
    assert_contains(plot_text(plot), "vda: 20.0 ms in the kernel's queue, 20.0 ms in the device\n");
    assert_contains(stall->advice, "faster storage");
}

static void a_wait_for_room_in_the_queue_is_queue_time(void **state)
{
    struct plot *plot = cast(state);
    wait_for_disk(plot, 0);
    plot_sample(plot, SAMPLE_WAIT, 10000, 50000, 0, NULL, "io_schedule<blk_mq_get_tag");
    request(plot, SERVER, 50010, 50020, 50500, 4 * KIB);
    assert_int_equal(fact_of(stall_of(plot), "disk_queue_ns")->number, US(40000));
}

static void a_bulk_writer_is_blamed_and_no_fellow_victim(void **state)
{
    struct plot *plot = cast(state);
    request(plot, LOGGER, 9000, 9000, 49000, 4 * KIB);
    request(plot, SERVER, 9950, 9950, 50000, 4 * KIB);
    wait_for_disk(plot, 0);
    assert_int_equal(stall_of(plot)->culprits.count, 0);

    request(plot, DD, 8000, 8000, 49900, BULK_BYTES - 20 * KIB);
    const struct finding *stall = stall_of(plot);
    assert_int_equal(stall->culprits.count, 1);
    assert_culprit(stall, 0, DD, 40000 * 98 / 100, NULL);
    assert_contains(plot_text(plot), "it waited for the disk vda, kept busy by dd (8).");
    assert_contains(plot->text, "kept busy by dd (8) 98%, 1.90 MiB written in 1 request\n");
    assert_lacks(stall->advice, "faster storage");
}

static void neither_another_disk_nor_a_brief_or_lesser_writer_is_blamed(void **state)
{
    struct plot *plot = cast(state);
    request(plot, DD, 8000, 8000, 49000, 64 * MIB)->text = "vdb";
    request(plot, LOGGER, 20000, 20000, 21000, 4 * MIB);
    request(plot, SERVER, 9950, 9950, 50000, 4 * KIB);
    wait_for_disk(plot, 0);
    assert_int_equal(stall_of(plot)->culprits.count, 0);

    request(plot, DD, 8000, 8000, 49000, 64 * MIB);
    request(plot, SERVER, 9950, 9950, 49500, 48 * MIB);
    assert_int_equal(stall_of(plot)->culprits.count, 0);
}

static void a_flood_is_blamed_by_its_weights_and_as_one_program(void **state)
{
    struct plot *plot = cast(state);
    for (uint32_t i = 0; i < 100; i++) {
        plot_add(plot, ev_task(0, 100, 100 + i, "fio"));
        request(plot, 100 + i, 20000, 20000, 21000 + i, 4 * KIB)->disk.weight = 9;
    }
    request(plot, SERVER, 9950, 9950, 50000, 4 * KIB);
    wait_for_disk(plot, 0);
    const struct finding *stall = stall_of(plot);
    assert_int_equal(stall->culprits.count, 100);
    assert_in_range(stall->culprits.items[0].share_ns, US(40000) * 9 / 901 - 1,
                    US(40000) * 9 / 901);
}

static void writeback_goes_to_who_dirtied_the_file_or_else_is_told_by_it(void **state)
{
    struct plot *plot = cast(state);
    request(plot, SERVER, 9950, 9950, 50000, 4 * KIB);
    wait_for_disk(plot, 0);
    by_kernel(request(plot, KWORKER, 8000, 8000, 49900, BULK_BYTES), "backup.service//vda");
    assert_culprit(stall_of(plot), 0, KWORKER, BULK_SHARE_US, NULL);
    assert_contains(stall_of(plot)->parts.items[0].text,
                    "kworker/u4:1 (11), for cgroup backup.service");

    vec_last(&plot->events)->text = "/big.tar/vda";
    assert_string_equal(fact_of(stall_of(plot), "writeback_file")->name, "big.tar");
    vec_last(&plot->events)->disk.dirtier_tid = DD;
    assert_culprit(stall_of(plot), 0, DD, BULK_SHARE_US, NULL);
    assert_contains(plot_text(plot), "kept busy by dd (8), writing back big.tar.");
    vec_last(&plot->events)->disk.dirtier_tid = SERVER;
    assert_int_equal(stall_of(plot)->culprits.count, 0);
}

static void a_flush_is_blamed_on_the_writes_since_the_one_before(void **state)
{
    struct plot *plot = cast(state);
    request(plot, LOGGER, 1000, 1000, 2000, 64 * MIB);
    request(plot, SERVER, 3000, 3000, 4000, 0)->disk.flags |= DISK_FLUSHES;
    request(plot, DD, 5000, 5000, 9000, 999 * 16 * KIB - 16 * KIB);
    wait_for_disk(plot, 0);
    request(plot, SERVER, 9950, 9950, 50000, 0);
    assert_int_equal(stall_of(plot)->culprits.count, 0);

    vec_last(&plot->events)->disk.flags |= DISK_FLUSHES;
    const struct finding *stall = stall_of(plot);
    assert_int_equal(stall->culprits.count, 1);
    assert_culprit(stall, 0, DD, 40000 * 999 / 1000, NULL);
}

static void a_journal_writes_for_the_thread_that_it_wakes(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, JOURNAL);
    plot_switch(plot, 10000, 0, THREAD_UNINTERRUPTIBLE, 0);
    by_kernel(request(plot, JOURNAL, 11000, 12000, 49000, 8 * MIB), "//vda");
    plot_wake(plot, 50000, SERVER, 0, 1);
    plot_run(plot, 50000, 0, SERVER);
    const struct finding *stall = stall_of(plot);
    assert_int_equal(fact_of(stall, "disk_service_ns")->number, US(37000));
    assert_int_equal(stall->culprits.count, 0);
}

static void the_blame_passes_through_a_lock_holder_that_is_a_victim_too(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, LOGGER);
    plot_switch(plot, 10000, 0, THREAD_UNINTERRUPTIBLE, 0);
    request(plot, LOGGER, 9950, 9950, 50000, 4 * KIB);
    wait_for_disk(plot, 1);
    plot_wake(plot, 50001, SERVER, 0, 1);
    plot_run(plot, 50001, 0, SERVER);
    plot_sample(plot, SAMPLE_WAIT, 10000, 50001, 0, NULL, "schedule<rwsem_down_write_slowpath");
    plot_report(plot, 60000);
    assert_int_equal(plot_stall(plot, SERVER)->culprits.items[0].task.tid, LOGGER);

    request(plot, DD, 8000, 8000, 49900, BULK_BYTES);
    plot_report(plot, 60000);
    assert_culprit(assert_stall(plot, SERVER, "waker_delayed", 10000, 40001), 0, DD, BULK_SHARE_US,
                   NULL);
}

static void an_iops_limit_is_named_and_neither_disk_nor_neighbour_is_blamed(void **state)
{
    struct plot *plot = cast(state);
    request(plot, DD, 8000, 8000, 48000, 64 * MIB);
    limit(plot, SETTING_IO_WRITE_IOPS, 25, 49000);
    by_kernel(request(plot, KWORKER, 49000, 49000, 50000, 4 * MIB), "db//vda")->disk.flags |=
        DISK_WAS_HELD;
    wait_for_disk(plot, 0);
    const struct finding *stall = stall_of(plot);
    assert_int_equal(stall->culprits.count, 0);
    assert_contains(plot_text(plot), "it was held back by io.max wiops of 25 IOPS on vda.");
    assert_contains(plot->text, "for /db; throttled for 39.0 ms\n");
    assert_string_equal(stall->advice,
                        "raise io.max wiops above 25 IOPS, or move this I/O off server");
}

static void a_limit_on_its_cgroups_other_io_is_not_named(void **state)
{
    struct plot *plot = cast(state);
    limit(plot, SETTING_IO_READ_BPS, MIB, 49000);
    request(plot, SERVER, 9950, 9950, 50000, 4 * KIB);
    wait_for_disk(plot, 0);
    assert_int_equal(fact_of(stall_of(plot), "limit")->type, FACT_NONE);
}

static void dirty_throttling_is_named_with_who_fills_the_disk(void **state)
{
    struct plot *plot = cast(state);
    by_kernel(request(plot, KWORKER, 8000, 8000, 49000, 64 * MIB), "/big.tar/vda")
        ->disk.dirtier_tid = DD;
    limit(plot, SETTING_DIRTY_BYTES, 100 * MIB, 50000);
    wait_for_disk(plot, 0);
    const struct finding *stall = stall_of(plot);
    assert_culprit(stall, 0, DD, 39000, NULL);
    assert_contains(stall->parts.items[0].text, "vm.dirty_bytes of 100 MiB on vda, kept busy by");
    assert_string_equal(fact_of(stall, "limit")->members.items[0].name, "dirty");
}

struct window_count {
    uint64_t models;
    uint64_t owned;
};

static void count_requests(void *context, const struct model *model)
{
    struct window_count *count = context;
    count->models++;
    assert_int_equal(model->disks.items[0].requests.count, 1);
    assert_true(model->disks.items[1].requests.count < 500);
    vec_foreach(each, &model->disks.items[1].requests)
        count->owned += model_owns(model, each->end_ns);
}

static void windows_forget_a_busy_disks_requests_and_keep_a_quiet_ones(void **state)
{
    (void)state;
    struct window_count count = {0};
    struct model_windows windows = {{16 * KIB, KIB, KIB}, count_requests, .context = &count};
    struct model_builder *builder = model_builder_new(1);
    model_builder_use_windows(builder, &windows);
    for (uint64_t i = 0; i <= 10000; i++)
        model_builder_add(builder, &(struct event){10 + i, DD, .kind = EVENT_DISK_REQUEST,
                                                   .text = i ? "busy" : "quiet"});
    struct model *last = model_builder_finish(builder, 20000);
    count_requests(&count, last);
    assert_true(count.models > 20);
    assert_int_equal(count.owned, 10000);
    model_free(last);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(the_wait_is_split_into_queue_and_service),
        plot_test(a_wait_for_room_in_the_queue_is_queue_time),
        plot_test(a_bulk_writer_is_blamed_and_no_fellow_victim),
        plot_test(neither_another_disk_nor_a_brief_or_lesser_writer_is_blamed),
        plot_test(a_flood_is_blamed_by_its_weights_and_as_one_program),
        plot_test(writeback_goes_to_who_dirtied_the_file_or_else_is_told_by_it),
        plot_test(a_flush_is_blamed_on_the_writes_since_the_one_before),
        plot_test(a_journal_writes_for_the_thread_that_it_wakes),
        plot_test(the_blame_passes_through_a_lock_holder_that_is_a_victim_too),
        plot_test(an_iops_limit_is_named_and_neither_disk_nor_neighbour_is_blamed),
        plot_test(a_limit_on_its_cgroups_other_io_is_not_named),
        plot_test(dirty_throttling_is_named_with_who_fills_the_disk),
        cmocka_unit_test(windows_forget_a_busy_disks_requests_and_keep_a_quiet_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
