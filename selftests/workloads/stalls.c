/* Servers that stall for a known reason, and that time their own requests. */
#include "selftests/workloads/hog.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define TROUBLE_NS (25 * MS)
#define CALM_NS (75 * MS)
#define RUN_NS ((slowdown() > 1 ? 5000 : 1800) * MS)
#define MAX_REQUESTS 100000
#define POOL_THREADS 8

static atomic_bool done;

/* Prints only at the end, so that printing is in no request's way. */
static VISIBLE void serve_requests(void (*handle)(void), uint64_t pause_ns)
{
    static uint64_t times_ns[MAX_REQUESTS][2];
    memset(times_ns, 0, sizeof(times_ns));
    await_tracer();
    size_t count = 0;
    for (const uint64_t end_ns = now_ns() + RUN_NS; count < MAX_REQUESTS && now_ns() < end_ns;) {
        /* A request counts from when it is due, as its client would count it. */
        times_ns[count][0] = now_ns() + pause_ns;
        if (pause_ns)
            sleep_ns(pause_ns);
        handle();
        times_ns[count++][1] = now_ns();
    }
    done = true;
    for (size_t i = 0; i < count; i++)
        printf("{\"start_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64 "}\n", times_ns[i][0],
               times_ns[i][1]);
}

static VISIBLE void parse_request(void)
{
    spin_ns(MS / 2);
}

static VISIBLE void crunch_numbers(uint64_t duration_ns)
{
    spin_ns(duration_ns);
}

enum hog_kind {
    HOG_NICE,
    HOG_REAL_TIME,
    HOG_TIRELESS,
};

static void start_hog(uint32_t nth_cpu, enum hog_kind kind)
{
    if (!fork_hog())
        return;
    close(STDOUT_FILENO);
    pin_to(nth_cpu);
    if (kind == HOG_NICE)
        MUST(setpriority(PRIO_PROCESS, 0, -20) == 0);
    if (kind == HOG_REAL_TIME)
        MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 7}) == 0);
    for (;;) {
        crunch_numbers(TROUBLE_NS);
        if (kind != HOG_TIRELESS)
            sleep_ns(CALM_NS);
    }
}

static void cpu_contention(uint64_t unused)
{
    (void)unused;
    start_hog(0, HOG_NICE);
    pin_to(0);
    serve_requests(parse_request, 0);
}

static void rt_preemption(uint64_t unused)
{
    (void)unused;
    start_hog(0, HOG_REAL_TIME);
    pin_to(0);
    serve_requests(parse_request, 0);
}

/* The test puts both processes under one quota. The worker has the smaller part in spending it. */
static void throttled(uint64_t unused)
{
    (void)unused;
    start_hog(1, HOG_TIRELESS);
    pin_to(0);
    serve_requests(parse_request, 3 * MS);
}

static void always_busy(uint64_t unused)
{
    (void)unused;
    pin_to(0);
    serve_requests(parse_request, 0);
    fflush(stdout);
    await_tracer();
}

static int queries[2], answers[2];

static VISIBLE void look_up_record(void)
{
    spin_ns(MS / 4);
}

static VISIBLE void *run_database(void *unused)
{
    char byte = 0;
    name_thread("database");
    pin_to(0);
    fact("helper_tid", (uint64_t)gettid());
    while (read(queries[0], &byte, 1) == 1) {
        look_up_record();
        MUST(write(answers[1], &byte, 1) == 1);
    }
    return unused;
}

static VISIBLE void ask_database(void)
{
    char byte = 0;
    MUST(write(queries[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1);
}

static void waker_delayed(uint64_t in_another_process)
{
    MUST(pipe(queries) == 0 && pipe(answers) == 0);
    start_hog(0, HOG_REAL_TIME);
    pin_to(1);
    if (!in_another_process) {
        start_thread(run_database, NULL);
    } else if (fork() == 0) {
        close(queries[1]);
        run_database(NULL);
        _exit(0);
    }
    ask_database();
    serve_requests(ask_database, 0);
}

/* So that other work on the machine does not become the cause. New threads inherit it. */
static void come_first(void)
{
    MUST(setpriority(PRIO_PROCESS, 0, -20) == 0);
}

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;

static VISIBLE void rebuild_index(void)
{
    pthread_mutex_lock(&index_lock);
    spin_ns(TROUBLE_NS);
    pthread_mutex_unlock(&index_lock);
}

static VISIBLE void *run_indexer(void *unused)
{
    name_thread("indexer");
    pin_to(1);
    fact("helper_tid", (uint64_t)gettid());
    while (!done) {
        rebuild_index();
        sleep_ns(CALM_NS);
    }
    return unused;
}

static VISIBLE void search_index(void)
{
    pthread_mutex_lock(&index_lock);
    pthread_mutex_unlock(&index_lock);
}

static void lock_wait(uint64_t unused)
{
    (void)unused;
    come_first();
    pin_to(0);
    start_thread(run_indexer, NULL);
    serve_requests(search_index, MS);
}

static int journal_fd;

static VISIBLE void save_journal(void)
{
    MUST(fsync(journal_fd) == 0);
}

static void append_and_save(void)
{
    static const char block[256 * 1024] = {1};
    for (uint32_t i = 0; i < 16; i++)
        MUST(pwrite(journal_fd, block, sizeof(block), (off_t)(i * sizeof(block))) > 0);
    save_journal();
}

/* Writes "journal" in the folder that $JOURNAL_FOLDER names. */
static void disk_io(uint64_t unused)
{
    (void)unused;
    const char *folder = getenv("JOURNAL_FOLDER");
    MUST(folder && chdir(folder) == 0);
    MUST((journal_fd = open("journal", O_WRONLY | O_CREAT, 0600)) >= 0);
    serve_requests(append_and_save, CALM_NS);
}

static VISIBLE void fill_buffer(void)
{
    const size_t size_bytes = (size_t)32 << 20;
    char *buffer = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    MUST(buffer != MAP_FAILED);
    madvise(buffer, size_bytes, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < size_bytes; i += 4096)
        ((volatile char *)buffer)[i] = 1;
    munmap(buffer, size_bytes);
}

static void page_faults(uint64_t unused)
{
    (void)unused;
    come_first();
    serve_requests(fill_buffer, CALM_NS);
}

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;

static VISIBLE void *await_work(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    while (!done)
        pthread_cond_wait(&queue_filled, &queue_lock);
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

static VISIBLE void hand_over(void)
{
    pthread_cond_signal(&queue_filled);
}

/* Timers and an almost empty queue: long waits, none of them a stall. */
static void quiet(uint64_t unused)
{
    (void)unused;
    for (uint32_t i = 0; i < POOL_THREADS; i++)
        start_thread(await_work, NULL);
    serve_requests(hand_over, 20 * MS);
}

static VISIBLE void sort_everything(void)
{
    spin_ns(TROUBLE_NS * slowdown());
}

static VISIBLE void *reply_when_due(void *unused)
{
    uint64_t duration_ns = 0;
    while (read(queries[0], &duration_ns, sizeof(duration_ns)) > 0) {
        sleep_ns(duration_ns);
        MUST(write(answers[1], "", 1) == 1);
    }
    return unused;
}

static VISIBLE void await_reply(uint64_t duration_ns)
{
    char byte = 0;
    MUST(write(queries[1], &duration_ns, sizeof(duration_ns)) > 0);
    MUST(read(answers[0], &byte, 1) == 1);
}

static VISIBLE void mostly_quick(void)
{
    static uint32_t count;
    if (++count % 100 == 20)
        sort_everything();
    await_reply(count % 100 == 40 ? 2 * TROUBLE_NS * slowdown() : MS);
}

/* Slow requests that are no stall. */
static void slow_but_unhindered(uint64_t unused)
{
    (void)unused;
    MUST(pipe(queries) == 0 && pipe(answers) == 0);
    start_thread(reply_when_due, NULL);
    serve_requests(mostly_quick, 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"cpu-contention", cpu_contention},
        {"rt-preemption", rt_preemption},
        {"throttled", throttled},
        {"always-busy", always_busy},
        {"waker-delayed", waker_delayed},
        {"lock-wait", lock_wait},
        {"disk-io", disk_io},
        {"page-faults", page_faults},
        {"quiet", quiet},
        {"slow-but-unhindered", slow_but_unhindered},
        {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}
