/*
 * The ring reader and the parser against the running kernel. Most tests sample their own page
 * faults, whose number and addresses they choose.
 */
#include "tests/support/unit.h"

#include "base/alloc.h"
#include "perf/record.h"
#include "perf/ring.h"
#include "trace/clock.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define AREA_PAGES 1024
#define LONG_WAIT_MS 20000

struct fixture {
    struct perf_event_attr attr;
    struct perf_ring ring;
    int fd;
    int epoll_fd;
    int cpu;                /* that the test is pinned to */
    volatile uint8_t *area; /* pages that fault when first touched */
    size_t touched_pages;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_PAGE_FAULTS,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR,
        .sample_id_all = 1,
        .disabled = 1,
        .exclude_kernel = 1,
    };
    f->fd = -1;
    f->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    void *area = mmap(NULL, AREA_PAGES * PERF_PAGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(area, AREA_PAGES * PERF_PAGE_BYTES, MADV_NOHUGEPAGE);
    f->area = area;
    f->cpu = sched_getcpu();
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((size_t)f->cpu, &cpus);
    return area == MAP_FAILED || sched_setaffinity(0, sizeof(cpus), &cpus);
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    perf_ring_unmap(&f->ring);
    close(f->fd);
    close(f->epoll_fd);
    munmap((void *)f->area, AREA_PAGES * PERF_PAGE_BYTES);
    free(f);
    return 0;
}

static void open_ring(struct fixture *f, pid_t tid, int cpu, uint64_t pages)
{
    f->fd = perf_open(&f->attr, tid, cpu);
    if (f->fd == -EACCES || f->fd == -EPERM)
        skip_because("this perf event needs root");
    assert_true(f->fd >= 0);
    assert_int_equal(perf_ring_map(&f->ring, f->fd, pages * PERF_PAGE_BYTES), 0);
    assert_int_equal(perf_ring_watch(&f->ring, f->epoll_fd), 0);
}

static void control(int fd, unsigned long request, int argument)
{
    assert_int_equal(ioctl(fd, request, argument), 0);
}

static __attribute__((noinline)) void touch(struct fixture *f, size_t pages)
{
    for (; pages; pages--)
        f->area[f->touched_pages++ * PERF_PAGE_BYTES] = 1;
}

static void record_touches(struct fixture *f, size_t pages)
{
    control(f->fd, PERF_EVENT_IOC_ENABLE, 0);
    touch(f, pages);
    control(f->fd, PERF_EVENT_IOC_DISABLE, 0);
}

/* The batch's next record of that type. */
static bool next_of(struct fixture *f, uint32_t type, struct perf_record *record)
{
    for (struct cursor bytes; perf_ring_next(&f->ring, &bytes);) {
        assert_true(perf_record_parse(&f->attr, bytes, record));
        if (record->type == type)
            return true;
    }
    return false;
}

/* Passes over faults on the test's own code and stack. */
static bool next_touch(struct fixture *f, struct perf_record *record)
{
    while (next_of(f, PERF_RECORD_SAMPLE, record))
        if (record->sample.address - (uintptr_t)f->area < AREA_PAGES * PERF_PAGE_BYTES)
            return true;
    return false;
}

/* Empties the ring, checks that the touches in it are consecutive, and counts them. */
static size_t read_touches(struct fixture *f, size_t first_page)
{
    size_t count = 0;
    perf_ring_begin(&f->ring);
    for (struct perf_record record; next_touch(f, &record); count++)
        assert_int_equal(record.sample.address,
                         (uintptr_t)f->area + (first_page + count) * PERF_PAGE_BYTES);
    return count;
}

static struct epoll_event wait_for(const struct fixture *f, int timeout_ms)
{
    struct epoll_event event = {0};
    assert_true(epoll_wait(f->epoll_fd, &event, 1, timeout_ms) >= 0);
    return event;
}

static pid_t fork_stopped(void)
{
    const pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        raise(SIGSTOP);
    } else {
        assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
    }
    return child;
}

static void run_to_exit(pid_t child)
{
    kill(child, SIGCONT);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static void a_quiet_ring_lets_the_wait_time_out(void **state)
{
    struct fixture *f = *state;
    open_ring(f, 0, -1, 1);
    const uint64_t start_ns = clock_now_ns();
    assert_int_equal(wait_for(f, 20).events, 0);
    assert_true(clock_now_ns() - start_ns >= 20 * NS_PER_MS);
    assert_int_equal(read_touches(f, 0), 0);
}

static void the_watermark_ends_the_wait_once(void **state)
{
    struct fixture *f = *state;
    f->attr.watermark = 1;
    f->attr.wakeup_watermark = PERF_PAGE_BYTES;
    open_ring(f, 0, -1, 4);
    record_touches(f, 10);
    assert_int_equal(wait_for(f, 0).events, 0);
    record_touches(f, 150);
    assert_int_equal(wait_for(f, LONG_WAIT_MS).events, EPOLLIN);
    assert_int_equal(wait_for(f, 0).events, 0);
    assert_int_equal(read_touches(f, 0), 160);
}

static void a_cancelled_wait_loses_nothing(void **state)
{
    struct fixture *f = *state;
    open_ring(f, 0, -1, 4);
    const int cancel_fd = eventfd(0, EFD_CLOEXEC);
    struct epoll_event cancel = {.events = EPOLLIN, .data.fd = cancel_fd};
    assert_int_equal(epoll_ctl(f->epoll_fd, EPOLL_CTL_ADD, cancel_fd, &cancel), 0);
    record_touches(f, 5);
    const pid_t child = fork();
    if (!child) {
        usleep(10000);
        _exit(eventfd_write(cancel_fd, 1));
    }
    assert_int_equal(wait_for(f, LONG_WAIT_MS).data.fd, cancel_fd);
    assert_int_equal(read_touches(f, 0), 5);
    run_to_exit(child);
    close(cancel_fd);
}

static void a_disabled_event_keeps_its_records_and_adds_none(void **state)
{
    struct fixture *f = *state;
    open_ring(f, 0, -1, 4);
    record_touches(f, 7);
    touch(f, 9);
    assert_int_equal(read_touches(f, 0), 7);
    record_touches(f, 3);
    assert_int_equal(read_touches(f, 16), 3);
}

static void refresh_disables_the_event_after_its_count(void **state)
{
    struct fixture *f = *state;
    open_ring(f, 0, -1, 4);
    touch(f, 1);
    control(f->fd, PERF_EVENT_IOC_REFRESH, 3);
    touch(f, 3);
    /* The kernel disables it from an interrupt, a moment later. */
    usleep(10000);
    touch(f, 20);
    assert_int_equal(read_touches(f, 1), 3);
}

static void records_remain_after_the_hang_up(void **state)
{
    struct fixture *f = *state;
    const pid_t child = fork_stopped();
    if (!child) {
        touch(f, 12);
        _exit(0);
    }
    f->attr.disabled = 0;
    open_ring(f, child, -1, 4);
    run_to_exit(child);
    assert_true(wait_for(f, LONG_WAIT_MS).events & EPOLLHUP);
    assert_int_equal(wait_for(f, 0).events, 0);
    assert_int_equal(read_touches(f, 0), 12);
}

static void a_record_that_wraps_the_end_is_whole(void **state)
{
    struct fixture *f = *state;
    /* 24 bytes do not divide a page, and the address comes last. */
    f->attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_ADDR;
    open_ring(f, 0, -1, 1);
    for (size_t page = 0; page < 1000; page += 50) {
        record_touches(f, 50);
        assert_int_equal(read_touches(f, page), 50);
    }
    assert_true(f->ring.spool.position > f->ring.size_bytes);
}

static void a_rename_and_an_exit_are_reported(void **state)
{
    struct fixture *f = *state;
    const pid_t child = fork_stopped();
    if (!child)
        _exit(prctl(PR_SET_NAME, "renamed"));
    f->attr.config = PERF_COUNT_SW_DUMMY;
    f->attr.disabled = 0;
    f->attr.comm = f->attr.task = 1;
    open_ring(f, child, -1, 1);
    run_to_exit(child);

    struct perf_record record;
    perf_ring_begin(&f->ring);
    assert_true(next_of(f, PERF_RECORD_COMM, &record));
    assert_string_equal(record.comm.name, "renamed");
    assert_int_equal(record.comm.tid, child);
    assert_false(record.comm.exec);
    assert_true(next_of(f, PERF_RECORD_EXIT, &record));
    assert_int_equal(record.task.tid, child);
    assert_int_equal(record.task.parent_pid, getpid());
    assert_int_equal(record.origin.pid, child);
}

static void a_cpu_wide_switch_names_both_sides(void **state)
{
    struct fixture *f = *state;
    f->attr.config = PERF_COUNT_SW_DUMMY;
    f->attr.context_switch = 1;
    f->attr.sample_type |= PERF_SAMPLE_CPU;
    open_ring(f, -1, f->cpu, 1024);
    control(f->fd, PERF_EVENT_IOC_ENABLE, 0);
    usleep(1000);
    control(f->fd, PERF_EVENT_IOC_DISABLE, 0);

    bool slept = false;
    bool came_back = false;
    perf_ring_begin(&f->ring);
    for (struct perf_record record; next_of(f, PERF_RECORD_SWITCH_CPU_WIDE, &record);) {
        assert_int_equal(record.origin.cpu, f->cpu);
        if (record.origin.tid != (uint32_t)gettid())
            continue;
        assert_int_not_equal(record.context_switch.other_tid, gettid());
        slept |= record.context_switch.out && !record.context_switch.preempted;
        came_back |= slept && !record.context_switch.out;
    }
    assert_true(came_back);
}

/* Asking for the frame's address makes the compiler keep a frame pointer here. */
static __attribute__((noinline)) uintptr_t touch_in_a_frame(const struct fixture *f)
{
    void *volatile frame = __builtin_frame_address(0);
    f->area[0] = frame != NULL;
    return (uintptr_t)__builtin_return_address(0);
}

static void a_call_chain_leads_to_the_caller(void **state)
{
    struct fixture *f = *state;
    f->attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN |
                           PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    f->attr.read_format = PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED;
    f->attr.sample_regs_user = 1 << PERF_REG_X86_IP;
    f->attr.sample_stack_user = 256;
    open_ring(f, 0, -1, 16);
    control(f->fd, PERF_EVENT_IOC_ENABLE, 0);
    const uintptr_t caller = touch_in_a_frame(f);
    control(f->fd, PERF_EVENT_IOC_DISABLE, 0);

    struct perf_record record;
    struct perf_sample *sample = &record.sample;
    perf_ring_begin(&f->ring);
    assert_true(next_touch(f, &record));
    assert_int_equal(cursor_u64(&sample->callchain), PERF_CONTEXT_USER);
    assert_int_equal(cursor_u64(&sample->callchain), sample->ip);
    assert_int_equal(cursor_u64(&sample->callchain), caller);
    assert_int_equal(cursor_u64(&sample->user_registers.values), sample->ip);
    assert_non_null(
        memmem(sample->user_stack.next, cursor_left(&sample->user_stack), &caller, sizeof(caller)));
}

static void redirected_records_keep_their_event_id(void **state)
{
    struct fixture *f = *state;
    open_ring(f, 0, -1, 4);
    const int fds[] = {f->fd, perf_open(&f->attr, 0, -1)};
    control(fds[1], PERF_EVENT_IOC_SET_OUTPUT, f->fd);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        control(fds[i], PERF_EVENT_IOC_ENABLE, 0);
        touch(f, 1);
        control(fds[i], PERF_EVENT_IOC_DISABLE, 0);
    }
    perf_ring_begin(&f->ring);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        uint64_t id = 0;
        struct perf_record record;
        assert_int_equal(ioctl(fds[i], PERF_EVENT_IOC_ID, &id), 0);
        assert_true(next_touch(f, &record));
        assert_int_equal(record.origin.id, id);
    }
    close(fds[1]);
}

static void read_and_lost_records_add_up_to_the_count(void **state)
{
    struct fixture *f = *state;
    open_ring(f, 0, -1, 1);
    record_touches(f, 500);
    uint64_t samples = 0;
    struct perf_record record;
    for (perf_ring_begin(&f->ring); next_of(f, PERF_RECORD_SAMPLE, &record);)
        samples++;
    uint64_t faults = 0;
    assert_int_equal(read(f->fd, &faults, sizeof(faults)), sizeof(faults));

    record_touches(f, 1);
    perf_ring_begin(&f->ring);
    assert_true(next_of(f, PERF_RECORD_LOST, &record));
    assert_true(faults >= 500 && samples < 500);
    assert_int_equal(samples + record.lost.count, faults);
    assert_true(next_touch(f, &record));
}

static void a_ring_ends_full_until_its_next_record(void **state)
{
    struct fixture *f = *state;
    open_ring(f, 0, -1, 4);
    record_touches(f, 100);
    assert_int_equal(read_touches(f, 0), 100);
    assert_false(perf_ring_ends_full(&f->ring));

    /* It fills while the reader is held up within a batch. */
    record_touches(f, 200);
    perf_ring_begin(&f->ring);
    record_touches(f, 600);
    struct perf_record record;
    while (next_touch(f, &record))
        continue;
    assert_true(read_touches(f, 300) < 600);
    assert_true(perf_ring_ends_full(&f->ring));

    record_touches(f, 1);
    assert_int_equal(read_touches(f, 900), 1);
    assert_false(perf_ring_ends_full(&f->ring));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_quiet_ring_lets_the_wait_time_out),
        TEST(the_watermark_ends_the_wait_once),
        TEST(a_cancelled_wait_loses_nothing),
        TEST(a_disabled_event_keeps_its_records_and_adds_none),
        TEST(refresh_disables_the_event_after_its_count),
        TEST(records_remain_after_the_hang_up),
        TEST(a_record_that_wraps_the_end_is_whole),
        TEST(a_rename_and_an_exit_are_reported),
        TEST(a_cpu_wide_switch_names_both_sides),
        TEST(a_call_chain_leads_to_the_caller),
        TEST(redirected_records_keep_their_event_id),
        TEST(read_and_lost_records_add_up_to_the_count),
        TEST(a_ring_ends_full_until_its_next_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
