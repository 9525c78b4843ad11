// flags: -static-pie -nostdlib -O0 -fno-stack-protector
/*
 * bare_stall [hog]: a program without a C library, so that its capture holds only our own code. It
 * serves three requests, which the stand-in PMU can replay. Given an argument, the second request
 * wakes a real-time child, which takes the CPU for STALL_NS.
 */
#include "tests/tools/ptgen/branch.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

#define STALL_NS 40000000
#define NAP_NS 15000000

static int bell[2];

__attribute__((always_inline, artificial)) static inline long kernel(long number, long first,
                                                                     long second, long third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

static int64_t now_ns(void)
{
    struct timespec now = {0};
    kernel(SYS_clock_gettime, CLOCK_MONOTONIC, (long)&now, 0);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void spin(void)
{
    for (volatile uint32_t i = 0; i < 500000; i++) {
    }
}

static void hog(void)
{
    char ring;
    kernel(SYS_read, bell[0], (long)&ring, 1);
    for (const int64_t end_ns = now_ns() + STALL_NS; now_ns() < end_ns;)
        spin();
    kernel(SYS_exit, 0, 0, 0);
}

static void start_hog(void)
{
    const uint64_t first_cpu = 1;
    const struct sched_param priority = {.sched_priority = 1};
    kernel(SYS_sched_setaffinity, 0, sizeof(first_cpu), (long)&first_cpu);
    const long child = kernel(SYS_fork, 0, 0, 0);
    if (!child)
        hog();
    kernel(SYS_sched_setscheduler, child, SCHED_FIFO, (long)&priority);
}

static void parse(uint32_t levels)
{
    if (levels)
        parse(levels - 1);
}

static void wake_hog(void)
{
    const char ring = 0;
    kernel(SYS_write, bell[1], (long)&ring, 1);
}

static void nap(void)
{
    const struct timespec length = {.tv_nsec = NAP_NS};
    kernel(SYS_nanosleep, (long)&length, 0, 0);
}

static void serve(uint32_t request)
{
    nap();
    parse(request + 2);
    if (request == 1)
        wake_hog();
}

static void play(void)
{
    kernel(SYS_gettid, SCRIPT_MARK, 0, 0);
    kernel(SYS_getppid, 0, 0, 0);
    for (uint32_t request = 0; request < 3; request++)
        serve(request);
    kernel(SYS_gettid, SCRIPT_MARK, 0, 0);
}

__attribute__((used)) static void run(long argument_count)
{
    kernel(SYS_pipe, (long)bell, 0, 0);
    if (argument_count > 1)
        start_hog();
    play();
    kernel(SYS_exit, 0, 0, 0);
}

__asm__(".text\n.globl _start\n.type _start, @function\n"
        "_start: .cfi_startproc\n.cfi_undefined rip\n"
        "mov (%rsp), %rdi\ncall run\n"
        ".cfi_endproc\n.size _start, . - _start");
