/*
 * For each line on stdin, one thread holds a mutex for long, and eight queue up behind it and pass
 * it on. Answers with the longest wait, who waited, and who held the mutex for long.
 */
#include "selftests/workloads/workload.h"

#include <semaphore.h>

#define WAITERS 8
#define LONG_HOLD_NS (120 * MS)
#define SHORT_HOLD_NS (3 * MS)

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t lookups;
/* Guarded by table_lock. */
static uint64_t longest_wait_ns;
static pid_t longest_waiter_tid;
static uint32_t served;

static VISIBLE void compact_table(void)
{
    pthread_mutex_lock(&table_lock);
    served = 0;
    longest_wait_ns = 0;
    for (uint32_t i = 0; i < WAITERS; i++)
        sem_post(&lookups);
    spin_ns(LONG_HOLD_NS);
    pthread_mutex_unlock(&table_lock);
}

/* Returns how many have been served since the compaction. */
static VISIBLE uint32_t look_up_row(void)
{
    const uint64_t start_ns = now_ns();
    pthread_mutex_lock(&table_lock);
    const uint64_t wait_ns = now_ns() - start_ns;
    if (wait_ns > longest_wait_ns) {
        longest_wait_ns = wait_ns;
        longest_waiter_tid = gettid();
    }
    spin_ns(SHORT_HOLD_NS);
    const uint32_t count = ++served;
    pthread_mutex_unlock(&table_lock);
    return count;
}

static VISIBLE void *run_reader(void *unused)
{
    name_thread("reader");
    pin_to(1);
    while (sem_wait(&lookups) == 0)
        if (look_up_row() == WAITERS)
            dprintf(STDOUT_FILENO, "%" PRIu64 " %d %d\n", longest_wait_ns, longest_waiter_tid,
                    getpid());
    return unused;
}

int main(void)
{
    MUST(sem_init(&lookups, 0, 0) == 0);
    name_thread("compactor");
    pin_to(0);
    for (uint32_t i = 0; i < WAITERS; i++)
        start_thread(run_reader, NULL);
    for (char line[16]; fgets(line, sizeof(line), stdin);)
        compact_table();
    return 0;
}
