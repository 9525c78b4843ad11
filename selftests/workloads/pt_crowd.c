// flags: -static-pie -O0
/*
 * Many threads for the stand-in PMU to replay, spread over all CPUs. Each plays one of four parts,
 * and gives up its CPU in the middle of calls.
 *
 * pt_crowd THREADS   makes half of the threads, prints its pid, and waits for a byte on standard
 *                    input. Then it makes the others, and a child that plays too. When all have
 *                    played it prints the child's pid and calls all_have_played, on the last CPU.
 *                    The end of the input ends it.
 * pt_crowd bystander plays a fifth part on each CPU, again and again, until it is killed. It prints
 *                    an address of its code when it has played everywhere.
 * pt_crowd flood     makes CPU 0 switch 40,000 times.
 * pt_crowd parts     plays each part once, for the step log.
 */
#include "selftests/workloads/enter_kernel.h"
#include "tests/tools/ptgen/branch.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PARTS 4
#define BYSTANDER_PART PARTS
#define ROUNDS 6
#define FLOOD_ROUNDS 20000
#define STACK_BYTES (64 * 1024)

/* Pipes. A player takes a byte to start, gives one when it has played, and takes one to end. */
static int start[2];
static int played[2];
static int end[2];
static long cpu_count;

static void give_way(void)
{
    enter_kernel(SYS_sched_yield, 0, NULL, 0);
}

#define PART(name)                                  \
    static void name##_leaf(uint32_t levels)        \
    {                                               \
        if (levels)                                 \
            name##_leaf(levels - 1);                \
    }                                               \
    static void name##_round(uint32_t round)        \
    {                                               \
        void (*const leaf)(uint32_t) = name##_leaf; \
        for (uint32_t i = 0; i < 4; i++)            \
            leaf(i + round % 3);                    \
        give_way();                                 \
        leaf(round);                                \
    }

PART(north)
PART(east)
PART(south)
PART(west)
PART(secret)

static void play(uint32_t part)
{
    static void (*const rounds[])(uint32_t) = {north_round, east_round, south_round, west_round,
                                               secret_round};
    char byte = 0;
    enter_kernel(SYS_gettid, SCRIPT_MARK + part, NULL, 0);
    enter_kernel(SYS_read, start[0], &byte, 1);
    for (uint32_t round = 0; round < ROUNDS; round++)
        rounds[part](round);
    enter_kernel(SYS_write, played[1], &byte, 1);
    enter_kernel(SYS_read, end[0], &byte, 1);
    enter_kernel(SYS_gettid, SCRIPT_MARK + part, NULL, 0);
}

static void move_to_cpu(long number)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((size_t)(number % cpu_count), &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus))
        exit(1);
}

static pthread_t spawn(void *(*body)(void *), long number)
{
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, STACK_BYTES) ||
        pthread_create(&thread, &attributes, body, (void *)number))
        exit(1);
    return thread;
}

static void take_bytes(int fd, long count)
{
    for (char byte; count; count--)
        if (read(fd, &byte, 1) != 1)
            exit(1);
}

static void *play_part(void *part)
{
    play((uint32_t)(long)part);
    return NULL;
}

/* Each CPU gets all four parts. */
static void *join_crowd(void *argument)
{
    const long number = (long)argument;
    move_to_cpu(number / PARTS);
    return play_part((void *)(number % PARTS));
}

static void all_have_played(void)
{
    usleep(2000);
}

static int run_crowd(long count)
{
    pthread_t *threads = calloc((size_t)count, sizeof(*threads));
    for (long i = 0; i < count / 2; i++)
        threads[i] = spawn(join_crowd, i);
    printf("%d\n", getpid());
    take_bytes(STDIN_FILENO, 1);
    for (long i = count / 2; i < count; i++)
        threads[i] = spawn(join_crowd, i);
    const pid_t child = fork();
    if (!child) {
        close(start[1]);
        close(end[1]);
        play(0);
        _exit(0);
    }
    close(start[1]);
    take_bytes(played[0], count + 1);
    printf("%d\n", child);
    move_to_cpu(cpu_count - 1);
    all_have_played();
    while (getchar() != EOF) {
    }
    close(end[1]);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    return waitpid(child, NULL, 0) != child;
}

static void *stand_by(void *cpu)
{
    move_to_cpu((long)cpu);
    for (;; usleep(30000))
        play(BYSTANDER_PART);
    return NULL;
}

static void *flood(void *unused)
{
    for (uint32_t i = 0; i < FLOOD_ROUNDS; i++)
        take_bytes(start[0], write(played[1], "", 1));
    return unused;
}

static int run_flood(void)
{
    move_to_cpu(0);
    const pthread_t thread = spawn(flood, 0);
    for (uint32_t i = 0; i < FLOOD_ROUNDS; i++) {
        take_bytes(played[0], 1);
        if (write(start[1], "", 1) != 1)
            return 1;
    }
    return pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 2 || pipe(start) || pipe(played) || pipe(end))
        return 2;
    cpu_count = sysconf(_SC_NPROCESSORS_ONLN);
    setlinebuf(stdout);
    if (atol(argv[1]))
        return run_crowd(atol(argv[1]));
    if (strcmp(argv[1], "flood") == 0)
        return run_flood();
    close(start[1]);
    close(end[1]);
    if (strcmp(argv[1], "parts") == 0) {
        for (long part = 0; part <= BYSTANDER_PART; part++)
            pthread_join(spawn(play_part, part), NULL);
        return 0;
    }
    for (long cpu = 0; cpu < cpu_count; cpu++)
        spawn(stand_by, cpu);
    take_bytes(played[0], cpu_count);
    printf("%p\n", (void *)secret_round);
    for (;;)
        take_bytes(played[0], 1);
}
