// flags: -fomit-frame-pointer
/* Keeps two threads busy in frames of every shape, for so many milliseconds. */
#include "selftests/workloads/workload.h"

#include <alloca.h>
#include <signal.h>

static uint64_t end_ns;

static PART_OF_CALLER void churn(uint32_t rounds)
{
    for (volatile uint32_t i = 0; i < rounds; i = i + 1) {
    }
}

static VISIBLE void recurse(uint32_t depth)
{
    if (depth)
        recurse(depth - 1);
    churn(1500);
}

static VISIBLE int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static VISIBLE void sort_numbers(void)
{
    int numbers[500];
    for (int i = 0; i < 500; i++)
        numbers[i] = i * 7919 % 503;
    qsort(numbers, 500, sizeof(*numbers), compare);
}

/* Most of its pages are never touched. */
static VISIBLE void grow_frame(size_t size_bytes)
{
    volatile char *room = alloca(size_bytes);
    room[0] = 1;
    recurse(3);
}

static VISIBLE void on_signal(int number)
{
    (void)number;
    churn(20000);
}

static VISIBLE void ask_the_kernel(void)
{
    for (int i = 0; i < 20; i++) {
        getppid();
        now_ns();
    }
    raise(SIGUSR1);
}

/* The order is random, so that each sample is independent of the one before, at any rate. */
static VISIBLE void *work(void *unused)
{
    for (unsigned int seed = (unsigned int)gettid(); now_ns() < end_ns;) {
        switch (rand_r(&seed) % 4) {
        case 0:
            recurse(40);
            break;
        case 1:
            sort_numbers();
            break;
        case 2:
            grow_frame(20000);
            break;
        default:
            ask_the_kernel();
        }
    }
    return unused;
}

int main(int argc, char **argv)
{
    MUST(argc == 2 && sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL) == 0);
    fact("pid", (uint64_t)getpid());
    await_tracer();
    end_ns = now_ns() + strtoull(argv[1], NULL, 10) * MS;
    const pthread_t other = start_thread(work, NULL);
    work(NULL);
    return pthread_join(other, NULL);
}
