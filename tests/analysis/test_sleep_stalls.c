/* Stalls of sleeping threads, and the sleeps that are none. */
#include "runtimes/frames.h"
#include "tests/support/plot.h"

#include <fcntl.h>

enum {
    WORKER = 7,
    FLUSHER = 8,
    HOG = 9,
    JOURNAL = 10
};

#define IN_MUTEX "__lll_lock_wait<pthread_mutex_lock<cache_get<serve"
#define IN_QUEUE "__futex_abstimed_wait<pthread_cond_wait<take_job"

/* The worker runs on CPU 0 and the flusher, which is no target, on CPU 1. */
static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_task(plot, FLUSHER, "flusher");
    plot_task(plot, HOG, "backup");
    plot_task(plot, JOURNAL, "jbd2")->task.flags = TASK_KERNEL_THREAD;
    plot_run(plot, 0, 0, WORKER);
    plot_run(plot, 0, 1, FLUSHER);
    return plot;
}

/* The worker writes to the descriptor that it will then wait on. */
static void ask(struct plot *plot)
{
    plot_enter(plot, 900, 0, "write");
    plot_return(plot, 910, 0);
}

/* From 1 ms until the holder of CPU 1 wakes it at 31 ms. */
static void wait_in(struct plot *plot, const char *syscall, enum thread_state state,
                    const char *stack)
{
    plot_enter(plot, 990, 0, syscall);
    plot_switch(plot, 1000, 0, state, 0);
    plot_wake(plot, 31000, WORKER, 0, 1);
    plot_sample(plot, SAMPLE_WAKE, 31000, 31000, 1, "pthread_mutex_unlock<cache_flush", NULL);
    plot_run(plot, 31000, 0, WORKER);
    plot_sample(plot, SAMPLE_WAIT, 1000, 31010, 0, stack, NULL);
    plot_return(plot, 31010, 0);
}

static void preempt_flusher(struct plot *plot, uint64_t from_us, uint64_t to_us)
{
    plot_run(plot, from_us, 1, HOG);
    plot_tick(plot, from_us + 1, 1, "compress_block");
    plot_run(plot, to_us, 1, FLUSHER);
}

static void wait_for_disk(struct plot *plot, uint16_t cpu, uint64_t from_us, uint64_t to_us)
{
    const uint32_t tid = plot->holders[cpu];
    plot_switch(plot, from_us, cpu, THREAD_UNINTERRUPTIBLE, 0)->sched_switch.flags = SWITCH_IO_WAIT;
    plot_wake_from(plot, to_us - 10, tid, cpu, CONTEXT_IRQ);
    plot_run(plot, to_us, cpu, tid);
}

static void a_stalled_waker_explains_the_sleep_for_that_time(void **state)
{
    struct plot *plot = cast(state);
    preempt_flusher(plot, 5000, 30000);
    wait_in(plot, "futex", THREAD_SLEEPING, IN_MUTEX);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 1);
    assert_part(assert_stall(plot, WORKER, "waker_delayed", 1000, 30000), 1, "lock_wait",
                "lock_wait", 5000);
    assert_contains(
        plot_text(plot),
        " 30.0 ms  worker (7) at +0.001 s   the thread it waited for was stalled\n"
        "          waiting in   futex < pthread_mutex_lock < cache_get < serve\n"
        "          woken by     flusher (8) probably in cache_flush, runnable on CPU 1 for "
        "25.0 ms\n"
        "          CPU 1 ran    backup (9) 83%, in compress_block\n"
        "          also         5.00 ms lock_wait: it waited for a lock held by flusher (8) in "
        "cache_flush\n"
        "          try          move backup off CPU 1, or raise the priority of flusher\n");
}

static void a_waker_may_be_stalled_in_many_short_pieces(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t at_us = 1000; at_us < 31000; at_us += 500)
        preempt_flusher(plot, at_us, at_us + 400);
    ask(plot);
    wait_in(plot, "read", THREAD_SLEEPING, NULL);
    const struct report *report = plot_report(plot, 31500);
    assert_culprit(assert_stall(plot, WORKER, "waker_delayed", 1000, 24000), 0, HOG, 24000,
                   "compress_block");
    assert_in_range(report->causes.items[0].culprits.items[0].share_ns, US(23900), US(24000));
}

static void a_pool_on_its_queue_is_not_stalled_by_a_stalled_producer(void **state)
{
    struct plot *plot = cast(state);
    preempt_flusher(plot, 1000, 30000);
    wait_in(plot, "futex", THREAD_SLEEPING, IN_QUEUE);
    plot->options.min_stall_ns = US(2000);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
    assert_contains(plot_text(plot), "Nothing stalled or ran for 2.00 ms or more in 31.5 ms.\n");
}

static void a_timer_does_not_blame_the_task_that_it_interrupts(void **state)
{
    struct plot *plot = cast(state);
    plot_sleep(plot, 1000, 0);
    preempt_flusher(plot, 1000, 30000);
    plot_wake(plot, 31000, WORKER, 0, 1)->waking.context = CONTEXT_TIMER;
    plot_run(plot, 31000, 0, WORKER);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
}

static void a_running_holder_is_told_by_its_ticks_or_else_its_wakeup(void **state)
{
    struct plot *plot = cast(state);
    wait_in(plot, "futex", THREAD_SLEEPING, IN_MUTEX);
    plot_report(plot, 31500);
    assert_culprit(assert_stall(plot, WORKER, "lock_wait", 1000, 30000), 0, FLUSHER, 30000,
                   "cache_flush");
    plot_tick(plot, 9000, 1, "rehash<cache_flush");
    plot_report(plot, 31500);
    assert_contains(plot_text(plot), "held by      flusher (8) in rehash < cache_flush\n");
}

static void a_sleeping_holder_is_told_by_its_wait(void **state)
{
    struct plot *plot = cast(state);
    plot_sleep(plot, 500, 1);
    plot_wake_from(plot, 30000, FLUSHER, 1, CONTEXT_TIMER);
    plot_run(plot, 30000, 1, FLUSHER);
    plot_sample(plot, SAMPLE_WAIT, 500, 30000, 1, "__nanosleep<retry_later", NULL);
    wait_in(plot, "futex", THREAD_SLEEPING, IN_MUTEX);
    plot_report(plot, 31500);
    assert_culprit(assert_stall(plot, WORKER, "lock_wait", 1000, 30000), 0, FLUSHER, 30000,
                   "retry_later");
}

static void locks_are_known_by_their_frames(void **state)
{
    static const char *const locks[] = {
        IN_MUTEX,
        "pthread_rwlock_wrlock<main",
        "__gthread_mutex_lock<std::mutex::lock<main",
        "syscall<std::sys::sync::mutex::futex::Mutex::lock_contended<main",
        "runtime.futex<sync.(*Mutex).lockSlow<main.get",
        "pthread_mutex_lock<join_tables<main",
        "pthread_cond_wait<PlatformEvent::park<ObjectMonitor::EnterI<ObjectMonitor::enter",
    };
    static const char *const others[] = {
        IN_QUEUE,
        "__lll_lock_wait<__pthread_mutex_cond_lock<pthread_cond_wait<main",
        "__futex_abstimed_wait<__pthread_clockjoin_ex<std::thread::join<main",
        "sem_wait<main",
        "pthread_cond_wait<ObjectMonitor::enter<ObjectMonitor::wait",
        "read<read_block<main",
        NULL,
    };
    for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
        assert_true(frames_take_lock(plot_stack(*state, locks[i])));
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_false(frames_take_lock(plot_stack(*state, others[i])));
}

static void a_file_lock_needs_no_stack(void **state)
{
    struct plot *plot = cast(state);
    const size_t entry = plot->events.count;
    wait_in(plot, "fcntl", THREAD_SLEEPING, NULL);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
    plot->events.items[entry].enter.args[1] = F_SETLKW;
    plot_report(plot, 31500);
    assert_stall(plot, WORKER, "lock_wait", 1000, 30000);
}

static void an_uninterruptible_sleep_that_a_process_ends_is_probably_a_lock_wait(void **state)
{
    struct plot *plot = cast(state);
    wait_in(plot, "write", THREAD_UNINTERRUPTIBLE, NULL);
    plot_report(plot, 31500);
    assert_true(assert_stall(plot, WORKER, "lock_wait", 1000, 30000)->is_inferred);
    assert_contains(plot_text(plot), "it probably waited for a lock held by flusher (8)");
}

static void a_deadlock_has_no_culprit(void **state)
{
    struct plot *plot = cast(state);
    plot_sample(plot, SAMPLE_WAIT, 1000, 1000, 0, IN_MUTEX, NULL);
    plot_sleep(plot, 1000, 0);
    plot_report(plot, 9000);
    assert_int_equal(assert_stall(plot, WORKER, "lock_wait", 1000, 8000)->culprits.count, 0);
}

static void the_waits_of_one_syscall_are_one_stall(void **state)
{
    struct plot *plot = cast(state);
    plot_enter(plot, 900, 0, "fdatasync");
    for (uint64_t at_us = 1000; at_us < 6000; at_us += 100)
        wait_for_disk(plot, 0, at_us, at_us + 80);
    plot_sample(plot, SAMPLE_WAIT, 3000, 6000, 0, "__fdatasync<append_log",
                "schedule<io_schedule<folio_wait_bit<ext4_sync_file");
    plot_event(plot, EVENT_FILE, 6000, 0, WORKER)->text = "/data/log";
    plot_return(plot, 6000, 0);
    plot_enter(plot, 6010, 0, "fdatasync");
    wait_for_disk(plot, 0, 6020, 8020);
    plot_return(plot, 8030, 0);
    const struct report *report = plot_report(plot, 8100);
    assert_int_equal(report->counts.stalls, 2);
    assert_stall(plot, WORKER, "disk_io", 1000, 4000);
    assert_null(fact_of(report->stalls.items[1], "file")->name);
    assert_contains(plot_text(plot), "fdatasync < append_log\n"
                                     "          file         /data/log\n"
                                     "          kernel in    folio_wait_bit\n");
}

static void a_file_syscall_may_wait_through_a_kernel_thread(void **state)
{
    struct plot *plot = cast(state);
    plot_switch(plot, 500, 1, THREAD_SLEEPING, JOURNAL);
    wait_in(plot, "write", THREAD_UNINTERRUPTIBLE, NULL);
    plot_report(plot, 31500);
    assert_stall(plot, WORKER, "disk_io", 1000, 30000);
}

static void a_file_syscall_may_wait_through_a_lock(void **state)
{
    struct plot *plot = cast(state);
    wait_for_disk(plot, 1, 2000, 30000);
    wait_in(plot, "write", THREAD_UNINTERRUPTIBLE, NULL);
    plot_report(plot, 31500);
    assert_part(assert_stall(plot, WORKER, "waker_delayed", 1000, 30000), 0, "waker_delayed",
                "disk_io", 27990);
}

static void a_pipe_whose_writer_waits_for_the_disk_blames_the_writer(void **state)
{
    struct plot *plot = cast(state);
    wait_for_disk(plot, 1, 2000, 30000);
    ask(plot);
    wait_in(plot, "read", THREAD_SLEEPING, NULL);
    plot_report(plot, 31500);
    const struct finding *stall = assert_stall(plot, WORKER, "waker_delayed", 2000, 28000);
    assert_part(stall, 0, "waker_delayed", "disk_io", 27990);
    assert_culprit(stall, 0, FLUSHER, 28000, NULL);
    assert_contains(plot_text(plot), "worker (7) was probably held up for 28.0 ms");
}

static void a_wait_inside_a_fault_is_not_disk_io(void **state)
{
    struct plot *plot = cast(state);
    wait_for_disk(plot, 0, 1000, 9000);
    plot_report(plot, 9500);
    assert_stall(plot, WORKER, "disk_io", 1000, 8000);

    plot_sample(plot, SAMPLE_WAIT, 1000, 9000, 0, "lookup", "io_schedule<handle_mm_fault");
    plot_report(plot, 9500);
    assert_stall(plot, WORKER, "page_faults", 1000, 8000);

    plot->events.count--;
    plot_burst(plot, EVENT_FAULTS, 900, 9100, 8200, 0)->burst.major_count = 100;
    assert_int_equal(plot_report(plot, 9500)->counts.stalls, 1);
    assert_int_equal(
        fact_of(assert_stall(plot, WORKER, "page_faults", 900, 8200), "major_faults")->number, 100);
}

/* Threads 100 up go to sleep in turn. The flusher wakes the last, and each the one before it. */
static void a_chain_through_thousands_of_threads_ends_at_its_root(void **state)
{
    struct plot *plot = cast(state);
    const uint32_t length = 5000;
    for (uint32_t i = 0; i < length; i++) {
        plot_task(plot, 100 + i, "link");
        plot_enter(plot, 1 + i, 0, "sendto");
        plot_switch(plot, 1 + i, 0, THREAD_SLEEPING, 100 + i);
    }
    plot_enter(plot, 1 + length, 0, "sendto");
    plot_sleep(plot, 1 + length, 0);
    preempt_flusher(plot, 10000, 110000);
    for (uint32_t i = 0; i <= length; i++) {
        const uint32_t tid = i < length ? 100 + length - 1 - i : WORKER;
        plot_wake(plot, 110001 + i, tid, 0, i ? 0 : 1);
        plot_switch(plot, 110001 + i, 0, THREAD_SLEEPING, tid);
    }
    const struct report *report = plot_report(plot, 115500);
    assert_int_equal(report->counts.stalls, 1);
    const struct finding *stall = assert_stall(plot, WORKER, "waker_delayed", 10000, 100000);
    assert_int_equal(stall->chain.count, length + 1);
    assert_int_equal(vec_last(&stall->chain)->task.tid, FLUSHER);
    assert_culprit(stall, 0, HOG, 100000, "compress_block");
    assert_contains(plot_text(plot), "4,998 more threads in turn");
}

static void threads_that_wake_each_other_at_once_form_no_cycle(void **state)
{
    struct plot *plot = cast(state);
    plot_target(plot, FLUSHER, "flusher");
    plot_switch(plot, 1000, 0, THREAD_UNINTERRUPTIBLE, 0);
    plot_switch(plot, 1000, 1, THREAD_UNINTERRUPTIBLE, 0);
    plot_add(plot, ev_waking(AT(9000), CPU_UNKNOWN, WORKER, FLUSHER));
    plot_add(plot, ev_waking(AT(9000), CPU_UNKNOWN, FLUSHER, WORKER));
    plot_run(plot, 9000, 0, WORKER);
    plot_run(plot, 9000, 1, FLUSHER);
    plot_report(plot, 9500);
    assert_int_equal(assert_stall(plot, WORKER, "waker_delayed", 1000, 8000)->chain.count, 1);
    assert_int_equal(assert_stall(plot, FLUSHER, "waker_delayed", 1000, 8000)->chain.count, 1);
}

static void a_lock_wait_keeps_all_its_parts_whichever_is_larger(void **state)
{
    struct plot *plot = cast(state);
    wait_in(plot, "flock", THREAD_SLEEPING, NULL);
    plot_run(plot, 5000, 1, HOG);
    const size_t back = plot->events.count;
    plot_run(plot, 19000, 1, FLUSHER);
    plot_report(plot, 31500);
    const struct finding *stall = assert_stall(plot, WORKER, "lock_wait", 1000, 30000);
    assert_part(stall, 1, "waker_delayed", "cpu_contention", 14000);
    assert_culprit(stall, 1, HOG, 14000, NULL);

    plot->events.items[back].time_ns = AT(21000);
    plot_report(plot, 31500);
    assert_part(assert_stall(plot, WORKER, "waker_delayed", 1000, 30000), 1, "lock_wait",
                "lock_wait", 14000);
}

static void a_chain_keeps_each_cause_of_its_root_apart(void **state)
{
    struct plot *plot = cast(state);
    plot_switch(plot, 1000, 1, THREAD_UNINTERRUPTIBLE, HOG)->sched_switch.flags = SWITCH_IO_WAIT;
    plot_wake_from(plot, 24000, FLUSHER, 1, CONTEXT_IRQ);
    plot_run(plot, 31000, 1, FLUSHER);
    wait_in(plot, "futex", THREAD_SLEEPING, IN_MUTEX);
    plot_report(plot, 31500);
    const struct finding *stall = assert_stall(plot, WORKER, "waker_delayed", 1000, 30000);
    assert_part(stall, 0, "waker_delayed", "disk_io", 23000);
    assert_part(stall, 1, "waker_delayed", "cpu_contention", 7000);
    assert_contains(plot_text(plot), "held up by disk_io for 23.0 ms\n");
}

static void a_sleep_that_timed_out_has_no_waker(void **state)
{
    struct plot *plot = cast(state);
    preempt_flusher(plot, 1000, 30000);
    wait_in(plot, "clock_nanosleep", THREAD_SLEEPING, NULL);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
}

static void an_event_loop_is_not_stalled_by_a_stalled_client(void **state)
{
    struct plot *plot = cast(state);
    preempt_flusher(plot, 1000, 30000);
    wait_in(plot, "epoll_wait", THREAD_SLEEPING, NULL);
    vec_last(&plot->events)->exit.result = 1;
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
}

static void a_reader_whose_writer_was_idle_meanwhile_was_idle_too(void **state)
{
    struct plot *plot = cast(state);
    plot_sleep(plot, 500, 1);
    plot_wake_from(plot, 3000, FLUSHER, 1, CONTEXT_TIMER);
    plot_run(plot, 3000, 1, FLUSHER);
    preempt_flusher(plot, 4000, 30000);
    ask(plot);
    wait_in(plot, "read", THREAD_SLEEPING, NULL);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
}

static void a_pipeline_s_reader_is_idle_however_its_writer_fares(void **state)
{
    struct plot *plot = cast(state);
    plot_enter(plot, 900, 0, "write")->enter.args[0] = 1;
    plot_return(plot, 910, 0);
    preempt_flusher(plot, 1000, 30000);
    wait_in(plot, "read", THREAD_SLEEPING, NULL);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
}

static void a_server_is_idle_on_a_connection_that_it_accepted(void **state)
{
    struct plot *plot = cast(state);
    plot_enter(plot, 100, 0, "accept");
    plot_return(plot, 110, 0);
    vec_last(&plot->events)->exit.result = 3;
    preempt_flusher(plot, 1000, 30000);
    ask(plot);
    wait_in(plot, "recvfrom", THREAD_SLEEPING, NULL);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 0);
}

static void a_kernel_thread_that_does_no_io_makes_no_disk_wait(void **state)
{
    struct plot *plot = cast(state);
    plot_task(plot, JOURNAL, "rcu_preempt")->task.flags = TASK_KERNEL_THREAD;
    plot_switch(plot, 500, 1, THREAD_SLEEPING, JOURNAL);
    wait_in(plot, "close", THREAD_UNINTERRUPTIBLE, NULL);
    plot_report(plot, 31500);
    assert_int_equal(assert_stall(plot, WORKER, "unknown", 1000, 30000)->culprits.items->task.tid,
                     JOURNAL);

    plot_sample(plot, SAMPLE_WAIT, 1000, 31000, 0, NULL, "schedule<synchronize_rcu<packet_release");
    plot_report(plot, 31500);
    assert_stall(plot, WORKER, "kernel_wait", 1000, 30000);
    assert_contains(plot_text(plot), "the kernel's synchronize_rcu for rcu_preempt (10)");
}

/* The waiter calls futex on one address, and sleeps on CPU 0. */
static void queue_up(struct plot *plot, uint32_t tid, uint64_t at_us)
{
    plot_run(plot, at_us, 0, tid);
    plot_enter(plot, at_us + 1, 0, "futex");
    plot_sleep(plot, at_us + 2, 0);
}

/* The holder of `waker_cpu` wakes the waiter, who then has CPU 0. */
static void pass_lock(struct plot *plot, uint32_t tid, uint64_t asleep_us, uint64_t at_us,
                      uint16_t waker_cpu)
{
    plot_wake(plot, at_us, tid, 0, waker_cpu);
    plot_switch(plot, at_us, 0, THREAD_SLEEPING, tid);
    plot_sample(plot, SAMPLE_WAIT, asleep_us, at_us, 0, IN_MUTEX, NULL);
    plot_return(plot, at_us + 1, 0);
}

static void a_convoy_is_blamed_on_whoever_held_the_lock_long(void **state)
{
    struct plot *plot = cast(state);
    plot_tick(plot, 9000, 1, "rebuild<cache_flush");
    plot_sleep(plot, 10, 0);
    /* The first to wait is served last, so each passer began to wait after it did. */
    for (uint32_t i = 0; i < 8; i++) {
        plot_target(plot, 100 + i, "waiter");
        queue_up(plot, 100 + i, 1000 + 2000 * i);
    }
    for (uint32_t i = 8; i--;)
        pass_lock(plot, 100 + i, 1002 + 2000 * i, 31002 - 10 * i + 70, i == 7);
    const struct report *report = plot_report(plot, 31200);
    const struct finding *stall = assert_stall(plot, 100, "lock_wait", 1002, 30070);
    assert_culprit(stall, 0, FLUSHER, 30000, "rebuild");
    assert_int_equal(stall->chain.count, 0);
    assert_int_equal(report->causes.count, 1);
    assert_int_equal(report->causes.items[0].culprits.items[0].stalls, 8);
}

static void a_waiter_that_loses_the_race_for_a_lock_has_one_stall(void **state)
{
    struct plot *plot = cast(state);
    queue_up(plot, WORKER, 998);
    pass_lock(plot, WORKER, 1000, 11000, 1);
    plot_enter(plot, 11005, 0, "futex");
    plot_sleep(plot, 11010, 0);
    pass_lock(plot, WORKER, 11010, 21010, 1);
    assert_int_equal(plot_report(plot, 21100)->counts.stalls, 1);
    assert_stall(plot, WORKER, "lock_wait", 1000, 20000);
}

static void a_stop_is_a_stall_of_the_main_thread_and_of_those_with_work(void **state)
{
    struct plot *plot = *state;
    const uint32_t main_tid = 1, idler = 2;
    plot_target(plot, main_tid, "server");
    plot_target(plot, idler, "idler");
    plot_target(plot, WORKER, "worker");
    for (uint16_t cpu = 0; cpu < 3; cpu++) {
        const uint32_t tid = cpu == 2 ? WORKER : cpu + 1;
        plot_run(plot, 0, cpu, tid);
        if (tid != WORKER) {
            plot_sleep(plot, 10, cpu);
            plot_wake_from(plot, 990, tid, cpu, CONTEXT_IPI);
            plot_run(plot, 990, cpu, tid);
        }
        plot_switch(plot, 1000, cpu, THREAD_STOPPED, 0);
        plot_wake_from(plot, 501000, tid, cpu, CONTEXT_IPI);
        plot_run(plot, 501000, cpu, tid);
        plot_sleep(plot, 501010, cpu);
    }
    assert_int_equal(plot_report(plot, 502000)->counts.stalls, 2);
    assert_stall(plot, WORKER, "stopped", 1000, 500000);
    assert_string_equal(
        fact_of(assert_stall(plot, main_tid, "stopped", 1000, 500000), "stopped_by")->name,
        "signal");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(a_stalled_waker_explains_the_sleep_for_that_time),
        plot_test(a_waker_may_be_stalled_in_many_short_pieces),
        plot_test(a_pool_on_its_queue_is_not_stalled_by_a_stalled_producer),
        plot_test(a_timer_does_not_blame_the_task_that_it_interrupts),
        plot_test(a_running_holder_is_told_by_its_ticks_or_else_its_wakeup),
        plot_test(a_sleeping_holder_is_told_by_its_wait),
        plot_test(locks_are_known_by_their_frames),
        plot_test(a_file_lock_needs_no_stack),
        plot_test(an_uninterruptible_sleep_that_a_process_ends_is_probably_a_lock_wait),
        plot_test(a_deadlock_has_no_culprit),
        plot_test(the_waits_of_one_syscall_are_one_stall),
        plot_test(a_file_syscall_may_wait_through_a_kernel_thread),
        plot_test(a_file_syscall_may_wait_through_a_lock),
        plot_test(a_pipe_whose_writer_waits_for_the_disk_blames_the_writer),
        plot_test(a_wait_inside_a_fault_is_not_disk_io),
        plot_test(a_chain_through_thousands_of_threads_ends_at_its_root),
        plot_test(threads_that_wake_each_other_at_once_form_no_cycle),
        plot_test(a_lock_wait_keeps_all_its_parts_whichever_is_larger),
        plot_test(a_chain_keeps_each_cause_of_its_root_apart),
        plot_test(a_sleep_that_timed_out_has_no_waker),
        plot_test(an_event_loop_is_not_stalled_by_a_stalled_client),
        plot_test(a_reader_whose_writer_was_idle_meanwhile_was_idle_too),
        plot_test(a_pipeline_s_reader_is_idle_however_its_writer_fares),
        plot_test(a_server_is_idle_on_a_connection_that_it_accepted),
        plot_test(a_kernel_thread_that_does_no_io_makes_no_disk_wait),
        plot_test(a_convoy_is_blamed_on_whoever_held_the_lock_long),
        plot_test(a_waiter_that_loses_the_race_for_a_lock_has_one_stall),
        plot_test(a_stop_is_a_stall_of_the_main_thread_and_of_those_with_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
