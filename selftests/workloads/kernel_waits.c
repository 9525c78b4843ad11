/* Waits that the kernel causes: for its locks, for memory, and for a kworker. */
#include "selftests/workloads/workload.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define MIB ((size_t)1 << 20)
#define PAGE_BYTES 4096

/* ---- One thread holds a lock for long, and the main thread keeps needing it ---- */

struct contest {
    void (*hold)(void);
    void (*need)(void);
    void (*tidy)(void);
    size_t mib;
    bool shares_cpu;
};

static struct contest contest;
static sem_t may_hold;
static atomic_bool is_over;
static atomic_int holder_tid;
static size_t held_bytes;
static void *table;
static int shared_fd;

static PART_OF_CALLER void *map_memory(size_t size_bytes, int flags)
{
    void *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    MUST(memory != MAP_FAILED);
    return memory;
}

static VISIBLE void load_table(void)
{
    table = map_memory(held_bytes, MAP_POPULATE);
}

static VISIBLE void make_buffer(void)
{
    MUST(munmap(map_memory(PAGE_BYTES, 0), PAGE_BYTES) == 0);
}

/* In pieces, so that this is no long run of its own. */
static PART_OF_CALLER void drop_table(void)
{
    for (size_t at = 0; at < held_bytes; at += 16 * MIB) {
        MUST(munmap((char *)table + at, 16 * MIB) == 0);
        sleep_ns(MS / 10);
    }
}

static VISIBLE void write_snapshot(void)
{
    MUST(pwrite(shared_fd, table, held_bytes, 0) == (ssize_t)held_bytes);
}

static VISIBLE void write_entry(void)
{
    MUST(pwrite(shared_fd, "x", 1, 0) == 1);
}

static PART_OF_CALLER void drop_snapshot(void)
{
    MUST(ftruncate(shared_fd, 0) == 0);
}

static void *run_holder(void *unused)
{
    name_thread("holder");
    pin_to(0);
    atomic_store(&holder_tid, gettid());
    while (sem_wait(&may_hold) == 0) {
        contest.hold();
        atomic_store(&is_over, true);
    }
    return unused;
}

static void play_round(void)
{
    uint64_t longest_ns = 0, began_ns = 0;
    atomic_store(&is_over, false);
    sem_post(&may_hold);
    while (!atomic_load(&is_over)) {
        sleep_ns(MS);
        const uint64_t start_ns = now_ns();
        contest.need();
        const uint64_t wait_ns = now_ns() - start_ns;
        if (wait_ns > longest_ns) {
            longest_ns = wait_ns;
            began_ns = start_ns;
        }
    }
    contest.tidy();
    dprintf(STDOUT_FILENO,
            "{\"start_ns\": %" PRIu64 ", \"wait_ns\": %" PRIu64 ", \"waiter_tid\": %d, "
            "\"holder_tid\": %d}\n",
            began_ns, longest_ns, gettid(), atomic_load(&holder_tid));
}

/* With no number of rounds, there is one for each line on stdin. */
static void play(const struct contest *chosen, uint64_t rounds)
{
    contest = *chosen;
    held_bytes = contest.mib * MIB / (slowdown() > 1 ? 4 : 1);
    MUST(sem_init(&may_hold, 0, 0) == 0);
    name_thread("waiter");
    pin_to(contest.shares_cpu ? 0 : 1);
    start_thread(run_holder, NULL);
    for (uint64_t i = 0; i < rounds; i++)
        play_round();
    for (char line[16]; !rounds && fgets(line, sizeof(line), stdin);)
        play_round();
}

static void mmap_lock(uint64_t rounds)
{
    play(&(struct contest){load_table, make_buffer, drop_table, 256, false}, rounds);
}

static void share_a_file(uint64_t rounds, bool shares_cpu)
{
    MUST((shared_fd = memfd_create("log", 0)) >= 0);
    table = map_memory(64 * MIB, 0);
    play(&(struct contest){write_snapshot, write_entry, drop_snapshot, 64, shares_cpu}, rounds);
}

/* The waiter has taken the holder's CPU, so it sleeps. */
static void inode_lock(uint64_t rounds)
{
    share_a_file(rounds, true);
}

/* The holder is on a CPU, so the waiter spins, for as long as neither is preempted. */
static void inode_lock_spin(uint64_t rounds)
{
    MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0);
    share_a_file(rounds, false);
}

/* ---- Memory. Each is meant for a cgroup whose limit is the amount, in MiB ---- */

static VISIBLE int write_uncached_file(size_t size_bytes)
{
    static char block[256 * 1024];
    const int fd = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
    MUST(fd >= 0);
    for (size_t at = 0; at < size_bytes; at += sizeof(block))
        MUST(write(fd, block, sizeof(block)) == sizeof(block));
    MUST(fsync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    return fd;
}

static VISIBLE void fill_heap(size_t size_bytes)
{
    memset(map_memory(size_bytes, 0), 1, size_bytes);
}

/* The cgroup is full of dirty pages when its heap grows. Scattered ones are slow to write back. */
static void reclaim(uint64_t limit_mib)
{
    static char page[PAGE_BYTES];
    const int fd = write_uncached_file(2 * limit_mib * MIB);
    for (size_t at = 0; at < limit_mib * MIB; at += PAGE_BYTES)
        MUST(pwrite(fd, page, PAGE_BYTES, (off_t)(2 * at)) == PAGE_BYTES);
    fill_heap(limit_mib * MIB / 2);
    fact("pid", (uint64_t)getpid());
}

static VISIBLE void scan_index(const volatile char *index, size_t size_bytes)
{
    for (size_t at = 0; at < size_bytes; at += PAGE_BYTES)
        (void)index[at];
}

/* A mapped file that is in use no longer fits beside the heap. */
static void refault(uint64_t limit_mib)
{
    const size_t size_bytes = limit_mib * MIB / 2;
    const int fd = write_uncached_file(size_bytes);
    char *index = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, fd, 0);
    MUST(index != MAP_FAILED && madvise(index, size_bytes, MADV_RANDOM) == 0);
    scan_index(index, size_bytes);
    /* The kernel takes pages that are read twice to be in use. */
    static char block[256 * 1024];
    for (size_t at = 0; at < 2 * size_bytes; at += sizeof(block))
        MUST(pread(fd, block, sizeof(block), (off_t)(at % size_bytes)) == sizeof(block));
    sleep_ns(10 * MS);
    fact("squeezed_ns", now_ns());
    fill_heap(limit_mib * MIB * 5 / 8);
    for (uint32_t i = 0; i < 2; i++)
        scan_index(index, size_bytes);
    fact("pid", (uint64_t)getpid());
}

/* Grows, with nothing to reclaim, until one page takes 100 ms. */
static VISIBLE void outgrow(uint64_t limit_mib)
{
    volatile char *heap = map_memory(2 * limit_mib * MIB, 0);
    uint64_t wait_ns = 0;
    for (size_t at = 0; at < 2 * limit_mib * MIB && wait_ns < 100 * MS; at += PAGE_BYTES) {
        const uint64_t start_ns = now_ns();
        heap[at] = 1;
        wait_ns = at > limit_mib * MIB ? now_ns() - start_ns : 0;
    }
    MUST(munmap((void *)heap, 2 * limit_mib * MIB) == 0);
    fact("pid", (uint64_t)getpid());
}

/* ---- A kworker ---- */

static void *run_hog(void *unused)
{
    name_thread("hog");
    pin_to(1);
    MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0);
    sem_post(&may_hold);
    spin_ns(30 * MS * slowdown());
    return unused;
}

/* Reading this file runs refresh_vm_stats in a kworker of each CPU, and waits for them all. */
static void flush_work(uint64_t rounds)
{
    MUST(sem_init(&may_hold, 0, 0) == 0);
    pin_to(0);
    for (uint64_t i = 0; i < rounds; i++) {
        const int fd = open("/proc/sys/vm/stat_refresh", O_RDONLY);
        const pthread_t hog = start_thread(run_hog, NULL);
        char nothing = 0;
        MUST(sem_wait(&may_hold) == 0 && read(fd, &nothing, 1) >= 0);
        MUST(close(fd) == 0 && pthread_join(hog, NULL) == 0);
    }
    fact("pid", (uint64_t)getpid());
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"mmap-lock", mmap_lock},
        {"inode-lock", inode_lock},
        {"inode-lock-spin", inode_lock_spin},
        {"reclaim", reclaim},
        {"refault", refault},
        {"outgrow", outgrow},
        {"flush-work", flush_work},
        {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}
