/* What is at an address of a process at a time: its function and its bytes. One per decoder. */
#pragma once

#include "model/model.h"
#include "symbols/module.h"

/* Consecutive addresses that share a mapping and a function. */
struct code_range {
    uint64_t address;
    uint64_t size_bytes;
    uint64_t entry; /* of the function, or 0 if that is elsewhere */
    const struct function *function;
    bool is_unbounded;   /* see struct function_range */
    const uint8_t *code; /* at `address`; NULL if the recording lacks it */
    size_t code_bytes;   /* may reach beyond the range */
    /* The kernel patches itself: outside these times, ask again. Other bytes get another `code`. */
    uint64_t start_ns;
    uint64_t end_ns;
    const struct mapping *mapping; /* NULL in the kernel */
    bool switches_thread;          /* __switch_to: what follows its entry is the next thread's */
};

struct code_cache;

struct code_cache *code_cache_new(struct module_set *modules);
void code_cache_free(struct code_cache *cache);

/*
 * PT's time lags, so the true one lies from `at_ns` to `latest_ns`. Where nothing is mapped the
 * range is empty, and has no function.
 */
struct code_range code_cache_find(struct code_cache *cache, const struct process *process,
                                  uint64_t address, uint64_t at_ns, uint64_t latest_ns);

/* Looks within a mapping that code_cache_find has given. */
struct code_range code_cache_in(struct code_cache *cache, const struct process *process,
                                const struct mapping *mapping, uint64_t address);

static inline bool is_kernel_address(uint64_t address)
{
    return address >> 63;
}

static inline bool code_range_is_current(const struct code_range *range, uint64_t at_ns)
{
    return range->start_ns <= at_ns && at_ns < range->end_ns;
}

static inline bool code_range_holds(const struct code_range *range, uint64_t address)
{
    return address - range->address < range->size_bytes;
}
