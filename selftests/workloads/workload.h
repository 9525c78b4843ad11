/*
 * What the workloads share. A workload runs the scenario named by its first argument, and prints
 * what it knows to be true as JSON objects, one to a line, for the test to compare with the trace.
 */
#pragma once

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MS UINT64_C(1000000)
/* A function that must show in stacks under its own name, and never ends in a tail call. */
#ifdef __clang__
#define VISIBLE __attribute__((noinline, disable_tail_calls))
#else
#define VISIBLE __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#define MUST(condition)         \
    do {                        \
        if (!(condition)) {     \
            perror(#condition); \
            exit(3);            \
        }                       \
    } while (0)

/* Inlined and left out of stacks, so that its time is its caller's own. */
#define PART_OF_CALLER inline __attribute__((always_inline, artificial))

static PART_OF_CALLER uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

/* How much longer code takes here than on hardware: 1, but in an emulated guest. */
static inline uint64_t slowdown(void)
{
    const char *factor = getenv("HYBRIDTRACE_TEST_SLOWDOWN");
    return factor ? strtoull(factor, NULL, 10) : 1;
}

static PART_OF_CALLER void sleep_ns(uint64_t duration_ns)
{
    const struct timespec time = {(time_t)(duration_ns / (1000 * MS)),
                                  (long)(duration_ns % (1000 * MS))};
    nanosleep(&time, NULL);
}

static PART_OF_CALLER void spin_ns(uint64_t duration_ns)
{
    for (const uint64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns;)
        for (volatile uint32_t i = 0; i < 20000; i = i + 1) {
        }
}

/* Binds the calling thread to the nth of the CPUs that its process was given, and returns it. */
static inline int pin_to(uint32_t nth)
{
    static cpu_set_t allowed;
    if (!CPU_COUNT(&allowed))
        MUST(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    nth %= (uint32_t)CPU_COUNT(&allowed);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || nth--)
        cpu++;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    MUST(sched_setaffinity(0, sizeof(one), &one) == 0);
    return cpu;
}

static inline void name_thread(const char *name)
{
    pthread_setname_np(pthread_self(), name);
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline void fact(const char *name, uint64_t value)
{
    dprintf(STDOUT_FILENO, "{\"%s\": %" PRIu64 "}\n", name, value);
}

/* Says that a tracer may attach, and waits for a byte on stdin, or its end. */
static PART_OF_CALLER void await_tracer(void)
{
    char byte = 0;
    fact("ready", 1);
    MUST(read(STDIN_FILENO, &byte, 1) >= 0);
}

struct scenario {
    const char *name;
    void (*run)(uint64_t amount); /* the second argument, or 0 */
};

/* `scenarios` ends with an empty entry. */
static PART_OF_CALLER int run_scenario(const struct scenario *scenarios, int argc, char **argv)
{
    for (; argc > 1 && scenarios->name; scenarios++) {
        if (strcmp(scenarios->name, argv[1]) == 0) {
            scenarios->run(argc > 2 ? strtoull(argv[2], NULL, 10) : 0);
            return 0;
        }
    }
    fprintf(stderr, "usage: %s SCENARIO [AMOUNT]\n", argv[0]);
    return 2;
}
