#include "arch/x86_64/tsc.h"

#include <cpuid.h>
#include <time.h>
#include <x86intrin.h>

#define PAIR_TRIES 16
#define CPUID_POWER_LEAF 0x80000007
#define CPUID_INVARIANT_TSC (1U << 8)

static uint64_t fenced_tsc(void)
{
    _mm_lfence();
    const uint64_t tsc = __rdtsc();
    _mm_lfence();
    return tsc;
}

static struct clock_pair pair_now(uint64_t (*read_ns)(void))
{
    struct clock_pair best = {0};
    uint64_t best_width = UINT64_MAX;
    for (int attempt = 0; attempt < PAIR_TRIES; attempt++) {
        const uint64_t before = fenced_tsc();
        const uint64_t time_ns = read_ns();
        const uint64_t width = fenced_tsc() - before;
        if (width <= best_width) {
            best_width = width;
            best = (struct clock_pair){.tsc = before + width / 2, .time_ns = time_ns};
        }
    }
    return best;
}

struct clock_pair clock_pair_now(void)
{
    return pair_now(clock_now_ns);
}

static uint64_t raw_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

struct clock_pair clock_raw_pair_now(void)
{
    return pair_now(raw_now_ns);
}

bool tsc_is_invariant(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(CPUID_POWER_LEAF, &eax, &ebx, &ecx, &edx) && edx & CPUID_INVARIANT_TSC;
}
