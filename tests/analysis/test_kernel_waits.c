/* Stalls that the kernel causes: memory limits, compaction, its locks, and its workers. */
#include "model/limits.h"
#include "tests/support/plot.h"

enum {
    WORKER = 7,
    LOADER = 8,
    HOG = 9,
    KTHREAD = 10
};

#define POPULATING "clear_page<handle_mm_fault<__get_user_pages<__mm_populate<vm_mmap_pgoff"
#define RELEASING "try_to_wake_up<wake_up_q<rwsem_wake<up_read<__mm_populate"
#define WRITING "copy_page<generic_perform_write<ext4_buffered_write_iter"
#define SPINNING "rwsem_spin_on_owner<rwsem_down_write_slowpath<down_write<ext4_buffered_write_iter"

/* The worker runs on CPU 0 and the loader on CPU 1. */
static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_task(plot, LOADER, "loader");
    plot_task(plot, HOG, "backup");
    plot_task(plot, KTHREAD, "kworker/1:0")->task.flags = TASK_KERNEL_THREAD;
    plot_run(plot, 0, 0, WORKER);
    plot_run(plot, 0, 1, LOADER);
    return plot;
}

static void hold(struct plot *plot, enum limit_setting setting, enum limit_effect effect,
                 uint64_t from_us, uint64_t to_us)
{
    struct event *event = plot_event(plot, EVENT_LIMIT, to_us, 0, WORKER);
    event->text = "/web";
    event->limit.group = 5;
    event->limit.setting = (uint8_t)setting;
    event->limit.effect = (uint8_t)effect;
    event->limit.value = 64 * MIB;
    event->limit.age_ns = US(to_us - from_us);
}

/* From 1 ms until the holder of CPU 1 wakes it at 31 ms. */
static void block(struct plot *plot, const char *kernel)
{
    plot_switch(plot, 1000, 0, THREAD_UNINTERRUPTIBLE, 0);
    plot_wake(plot, 31000, WORKER, 0, 1);
    plot_run(plot, 31000, 0, WORKER);
    if (kernel)
        plot_sample(plot, SAMPLE_WAIT, 1000, 31000, 0, "serve", kernel);
}

/* The same, but a device or a timer ends it. */
static void block_for_a_while(struct plot *plot, uint8_t flags, const char *kernel)
{
    plot_switch(plot, 1000, 0, THREAD_UNINTERRUPTIBLE, 0)->sched_switch.flags = flags;
    plot_wake_from(plot, 31000, WORKER, 0, flags ? CONTEXT_IRQ : CONTEXT_TIMER);
    plot_run(plot, 31000, 0, WORKER);
    if (kernel)
        plot_sample(plot, SAMPLE_WAIT, 1000, 31000, 0, "serve", kernel);
}

static const struct finding *assert_long_stall(struct plot *plot, const char *cause)
{
    plot_report(plot, 31500);
    return assert_stall(plot, WORKER, cause, 1000, 30000);
}

static void reclaim_names_the_limit(void **state)
{
    struct plot *plot = cast(state);
    plot_burst(plot, EVENT_FAULTS, 1000, 31000, 30000, 0)->burst.reclaim_count = 2;
    hold(plot, SETTING_MEMORY_MAX, EFFECT_RECLAIMED, 2000, 3000);
    assert_int_equal(fact_of(assert_long_stall(plot, "page_faults"), "limit")->type, FACT_NONE);

    hold(plot, SETTING_MEMORY_MAX, EFFECT_RECLAIMED, 5000, 25000);
    assert_false(assert_long_stall(plot, "page_faults")->is_inferred);
    assert_contains(plot_text(plot),
                    "limit        memory.max of 64.0 MiB for /web; reclaimed for 21.0 ms\n");
    assert_contains(plot_text(plot), "try          raise memory.max above 64.0 MiB");
    assert_contains(
        plot_json(plot),
        "\"limit\": {\"kind\": \"memory\", \"cgroup\": \"/web\", \"setting\": \"memory.max\", "
        "\"value\": 67108864, \"device\": null, \"effect\": \"reclaimed\", \"held_ns\": 21000000}");
}

static void a_wait_for_a_cpu_during_reclaim_is_not_the_limit_s(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 2000, 0, HOG);
    plot_run(plot, 12000, 0, WORKER);
    plot_burst(plot, EVENT_FAULTS, 1000, 31000, 30000, 0);
    hold(plot, SETTING_MEMORY_MAX, EFFECT_RECLAIMED, 1900, 12100);
    assert_int_equal(fact_of(assert_long_stall(plot, "page_faults"), "limit")->type, FACT_NONE);
}

static void a_sleep_after_reclaim_is_memory_high_s_unless_its_stack_says_otherwise(void **state)
{
    struct plot *plot = cast(state);
    block_for_a_while(plot, 0, NULL);
    assert_long_stall(plot, "unknown");
    hold(plot, SETTING_MEMORY_HIGH, EFFECT_RECLAIMED, 980, 990);
    assert_long_stall(plot, "page_faults");
    assert_contains(plot_text(plot), "memory.high of 64.0 MiB for /web; throttled for 30.0 ms\n");
    plot_sample(plot, SAMPLE_WAIT, 1000, 31000, 0, "serve", "msleep<reset_device");
    assert_long_stall(plot, "kernel_wait");
}

static void the_stack_of_memory_high_takes_the_limit_from_a_later_reclaim(void **state)
{
    struct plot *plot = cast(state);
    block_for_a_while(plot, 0, "__mem_cgroup_handle_over_high<do_syscall_64");
    hold(plot, SETTING_MEMORY_HIGH, EFFECT_RECLAIMED, 31300, 31310);
    assert_long_stall(plot, "page_faults");
    assert_contains(plot_json(plot),
                    "it was put to sleep for passing its cgroup's memory.high of 64.0 MiB");
}

static void major_faults_in_a_full_cgroup_are_a_guess_and_refaults_are_not(void **state)
{
    struct plot *plot = cast(state);
    const size_t asleep = plot->events.count;
    block_for_a_while(plot, SWITCH_IO_WAIT, "folio_wait_bit_common<handle_mm_fault");
    hold(plot, SETTING_MEMORY_V1, EFFECT_MAJOR_FAULTS, 990, 31010);
    assert_true(assert_long_stall(plot, "page_faults")->is_inferred);
    plot->events.items[asleep].sched_switch.flags |= SWITCH_REFAULT;
    assert_false(assert_long_stall(plot, "page_faults")->is_inferred);
    assert_contains(plot_json(plot), "\"effect\": \"refaulted\", \"held_ns\": 30000000");
}

static void a_read_that_refaults_is_the_disk_s_until_a_limit_is_known(void **state)
{
    struct plot *plot = cast(state);
    plot_enter(plot, 900, 0, "pread64");
    block_for_a_while(plot, SWITCH_IO_WAIT | SWITCH_REFAULT, "folio_wait_bit_common<filemap_read");
    plot_return(plot, 31010, 0);
    assert_long_stall(plot, "disk_io");
    hold(plot, SETTING_MEMORY_MAX, EFFECT_RECLAIMED, 100, 110);
    assert_long_stall(plot, "page_faults");
    assert_contains(plot_json(plot),
                    "it read pages again that were evicted at its cgroup's memory.max");
}

static void a_preemption_between_two_faults_does_not_end_the_stall(void **state)
{
    struct plot *plot = cast(state);
    plot_burst(plot, EVENT_FAULTS, 1000, 20000, 19000, 0);
    plot_run(plot, 20010, 0, KTHREAD);
    plot_run(plot, 23000, 0, WORKER);
    plot_burst(plot, EVENT_FAULTS, 23100, 31000, 7900, 0);
    assert_part(assert_long_stall(plot, "page_faults"), 1, "cpu_contention", "cpu_contention",
                2990);
}

static void direct_compaction_is_timed_and_advised_on(void **state)
{
    struct plot *plot = cast(state);
    plot_burst(plot, EVENT_FAULTS, 1000, 31000, 30000, 0)->burst.compaction_us = 25000;
    const struct finding *stall = assert_long_stall(plot, "page_faults");
    assert_int_equal(fact_of(stall, "compaction_ns")->number, US(25000));
    assert_contains(stall->parts.items->text, "it had to compact memory");
    assert_contains(stall->advice, "transparent_hugepage/defrag");
}

static void a_fault_that_waits_for_mmap_lock_blames_the_holder(void **state)
{
    struct plot *plot = cast(state);
    block(plot, "lock_mm_and_find_vma<do_user_addr_fault");
    plot_burst(plot, EVENT_FAULTS, 1000, 31000, 30000, 0);
    plot_sample(plot, SAMPLE_TICK, 9000, 9000, 1, "load_table", POPULATING);
    const struct finding *stall = assert_long_stall(plot, "lock_wait");
    assert_string_equal(fact_of(stall, "kernel_lock")->name, "mmap_lock");
    assert_culprit(stall, 0, LOADER, 30000, "load_table");
    assert_contains(plot_text(plot), "which was in __mm_populate < vm_mmap_pgoff");
}

static void a_lock_is_known_by_its_taker_and_by_how_it_is_released(void **state)
{
    static const struct {
        const char *waiting, *releasing, *lock;
    } cases[] = {
        {"vm_mmap_pgoff<do_syscall_64", RELEASING, "mmap_lock"},
        {"schedule<rwsem_down_write_slowpath<down_write_killable<vm_mmap_pgoff", NULL, "mmap_lock"},
        {"unlink_file_vma<free_pgtables<__vm_munmap", RELEASING, "rwsem"},
        {"ext4_buffered_write_iter<vfs_write", NULL, "inode"},
        {"__fdget_pos<ksys_write", "wake_up_q<__mutex_unlock_slowpath<ksys_write", "file_position"},
        {"tty_open<chrdev_open", "wake_up_q<__mutex_unlock_slowpath<tty_open", "mutex"},
        {"wait_transaction_locked<start_this_handle<ext4_buffered_write_iter", "__wake_up",
         "journal"},
        {"__lock_sock<lock_sock_nested<tcp_sendmsg", "__wake_up<release_sock", "socket"},
        {"__vma_start_write<mprotect_fixup", "rcuwait_wake_up", "vma"},
        {"__rt_mutex_slowlock_locked.constprop.0<generic_file_write_iter", NULL, "inode"},
        {"vm_mmap_pgoff<do_syscall_64", "wake_up_q<up_read<__mm_populate", "mmap_lock"},
        {"eventfd_write<vfs_write", "wake_up_q<rt_mutex_slowunlock<eventfd_write", "rt_mutex"},
        {"vm_mmap_pgoff<do_syscall_64", "try_to_wake_up<wakeup_readers", NULL},
        {"ext4_dio_write_iter<vfs_write", "try_to_wake_up<complete", NULL},
        {"tty_open<chrdev_open", NULL, NULL},
    };
    struct plot *plot = cast(state);
    block(plot, NULL);
    const size_t count = plot->events.count;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        plot->events.count = count;
        plot_sample(plot, SAMPLE_WAIT, 1000, 31000, 0, "serve", cases[i].waiting);
        if (cases[i].releasing)
            plot_sample(plot, SAMPLE_WAKE, 31000, 31000, 1, "load_table", cases[i].releasing);
        const struct finding *stall =
            assert_long_stall(plot, cases[i].lock ? "lock_wait" : "kernel_wait");
        if (cases[i].lock)
            assert_string_equal(fact_of(stall, "kernel_lock")->name, cases[i].lock);
    }
}

/* The journal's thread locks a transaction, and waits for those who are still adding to it. */
static void the_journal_is_held_by_whoever_its_thread_waits_for(void **state)
{
    struct plot *plot = cast(state);
    plot_task(plot, KTHREAD, "jbd2/vda-8")->task.flags = TASK_KERNEL_THREAD;
    plot_run(plot, 400, 1, KTHREAD);
    plot_switch(plot, 500, 1, THREAD_UNINTERRUPTIBLE, LOADER);
    plot_wake(plot, 30000, KTHREAD, 1, 1);
    plot_run(plot, 30000, 1, KTHREAD);
    plot_enter(plot, 900, 0, "write");
    block(plot, "wait_transaction_locked<start_this_handle");
    const struct finding *stall = assert_long_stall(plot, "lock_wait");
    assert_string_equal(fact_of(stall, "kernel_lock")->name, "journal");
    assert_culprit(stall, 0, LOADER, 29000, NULL);
}

static void a_holder_that_waits_for_another_lock_is_no_convoy(void **state)
{
    struct plot *plot = cast(state);
    plot_switch(plot, 500, 1, THREAD_UNINTERRUPTIBLE, HOG);
    plot_wake(plot, 30000, LOADER, 1, 1);
    plot_run(plot, 30000, 1, LOADER);
    plot_sample(plot, SAMPLE_WAIT, 500, 30000, 1, "append", "lock_mm_and_find_vma");
    block(plot, "ext4_buffered_write_iter");
    const struct finding *stall = assert_long_stall(plot, "waker_delayed");
    assert_string_equal(fact_of(stall, "kernel_lock")->name, "mmap_lock");
    assert_culprit(stall, 0, HOG, 29000, NULL);
}

static void a_stalled_holder_s_lock_is_still_named(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 2000, 1, HOG);
    plot_run(plot, 30000, 1, LOADER);
    block(plot, "vm_mmap_pgoff");
    assert_long_stall(plot, "waker_delayed");
    assert_contains(plot_text(plot), "lock         mmap_lock\n");
}

static void spinning_is_a_lock_wait_whose_holder_is_a_guess(void **state)
{
    struct plot *plot = cast(state);
    plot_sample(plot, SAMPLE_TICK, 1500, 1500, 0, "append", SPINNING);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
    for (uint64_t at_us = 2500; at_us < 31000; at_us += 1000)
        plot_sample(plot, SAMPLE_TICK, at_us, at_us, 0, "append", SPINNING);
    assert_int_equal(assert_long_stall(plot, "lock_wait")->culprits.count, 0);
    plot_sample(plot, SAMPLE_TICK, 9000, 9000, 1, "save", WRITING);
    const struct finding *stall = assert_long_stall(plot, "lock_wait");
    assert_true(stall->is_inferred);
    assert_string_equal(fact_of(stall, "kernel_lock")->name, "inode");
    assert_culprit(stall, 0, LOADER, 30000, "save");
}

static void a_kworker_in_the_way_is_named_by_its_usual_work(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1000, 0, KTHREAD);
    plot_event(plot, EVENT_WORK, 2000, 0, KTHREAD)->text = "vmstat_update";
    plot_event(plot, EVENT_WORK, 3000, 0, KTHREAD)->text = "wb_workfn";
    plot_event(plot, EVENT_WORK, 4000, 0, KTHREAD)->text = "wb_workfn";
    plot_run(plot, 31000, 0, WORKER);
    assert_long_stall(plot, "cpu_contention");
    assert_contains(plot_text(plot), "kworker/1:0 (10) 100%, in wb_workfn\n");
    assert_contains(plot_json(plot), "\"work\": \"wb_workfn\"");
}

static void a_kworker_that_ends_a_wait_is_named_by_its_work_then(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 400, 1, KTHREAD);
    plot_event(plot, EVENT_WORK, 500, 1, KTHREAD)->text = "vmstat_update";
    block(plot, "__flush_work<__lru_add_drain_all");
    plot_event(plot, EVENT_WORK, 31000, 1, KTHREAD)->text = "lru_add_drain_per_cpu";
    assert_long_stall(plot, "kernel_wait");
    assert_contains(plot_text(plot), "ended by     kworker/1:0 (10) in lru_add_drain_per_cpu\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(reclaim_names_the_limit),
        plot_test(a_wait_for_a_cpu_during_reclaim_is_not_the_limit_s),
        plot_test(a_sleep_after_reclaim_is_memory_high_s_unless_its_stack_says_otherwise),
        plot_test(the_stack_of_memory_high_takes_the_limit_from_a_later_reclaim),
        plot_test(major_faults_in_a_full_cgroup_are_a_guess_and_refaults_are_not),
        plot_test(a_read_that_refaults_is_the_disk_s_until_a_limit_is_known),
        plot_test(a_preemption_between_two_faults_does_not_end_the_stall),
        plot_test(direct_compaction_is_timed_and_advised_on),
        plot_test(a_fault_that_waits_for_mmap_lock_blames_the_holder),
        plot_test(a_lock_is_known_by_its_taker_and_by_how_it_is_released),
        plot_test(the_journal_is_held_by_whoever_its_thread_waits_for),
        plot_test(a_holder_that_waits_for_another_lock_is_no_convoy),
        plot_test(a_stalled_holder_s_lock_is_still_named),
        plot_test(spinning_is_a_lock_wait_whose_holder_is_a_guess),
        plot_test(a_kworker_in_the_way_is_named_by_its_usual_work),
        plot_test(a_kworker_that_ends_a_wait_is_named_by_its_work_then),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
