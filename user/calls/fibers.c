#include "calls/fibers.h"

#include <string.h>

#define PARKED_FRAMES_MAX 256
#define PARKED_CALLS_MAX 1024

struct parked {
    size_t stacks;
    size_t count;
    struct frame frames[]; /* outermost first; the last made the call */
};

static struct parked *find_parked(const struct fibers *fibers, const struct branch *branch,
                                  uint64_t *call_ip)
{
    for (uint64_t ip = branch->to - 1; follows_call(branch->to, ip); ip--) {
        struct parked *parked = map_get_pointer(&fibers->by_call, ip);
        if (parked && parked->frames[parked->count - 1].function == branch->function) {
            *call_ip = ip;
            return parked;
        }
    }
    return NULL;
}

bool fibers_await(const struct fibers *fibers, const struct branch *branch)
{
    uint64_t call_ip = 0;
    return find_parked(fibers, branch, &call_ip) != NULL;
}

static void keep_shared(struct parked *parked, const struct frame *frames, size_t count)
{
    const struct frame *mine = &parked->frames[parked->count - 1];
    const struct frame *other = &frames[count - 1];
    size_t shared = 1;
    for (; shared < min_u64(count, parked->count); shared++, mine--, other--)
        if (mine->origin_ip != other->origin_ip || mine[-1].function != other[-1].function)
            break;
    memmove(parked->frames, mine, shared * sizeof(*mine));
    parked->count = shared;
}

/* Parks the frames below `index`, at the call that made that one. */
static void park(struct fibers *fibers, const struct shadow *shadow, size_t index)
{
    const uint64_t call_ip = shadow->frames.items[index].origin_ip;
    const size_t count = min_u64(index, PARKED_FRAMES_MAX);
    const struct frame *frames = &shadow->frames.items[index - count];
    struct parked *parked = map_get_pointer(&fibers->by_call, call_ip);
    if (!count || (!parked && fibers->by_call.count == PARKED_CALLS_MAX))
        return;
    if (parked) {
        keep_shared(parked, frames, count);
    } else {
        parked = xmalloc(sizeof(*parked) + count * sizeof(*frames));
        *parked = (struct parked){.count = count};
        memcpy(parked->frames, frames, count * sizeof(*frames));
        map_set_pointer(&fibers->by_call, call_ip, parked);
    }
    parked->stacks++;
    parked->frames[0].kind = FRAME_INFERRED;
}

/* Go's scheduler runs on a stack of its own, which is drawn on top of the goroutine that left. */
static size_t index_of_switch(const struct shadow *shadow)
{
    size_t index = 0;
    while (index + 1 < shadow->frames.count &&
           shadow->frames.items[index].function->role != FN_ROLE_STACK_SWITCH)
        index++;
    return index;
}

void fibers_switch(struct fibers *fibers, struct shadow *shadow, const struct branch *branch)
{
    const size_t switch_index = index_of_switch(shadow);
    const bool may_resume = switch_index && switch_index + 1 < shadow->frames.count &&
                            shadow_returns_from(shadow, switch_index, branch);
    uint64_t call_ip = 0;
    struct parked *parked = find_parked(fibers, branch, &call_ip);
    if (may_resume && !parked) {
        shadow_pop_to(shadow, switch_index);
        return;
    }
    /* The stack that leaves may be the one that resumes, so it is parked first. */
    if (may_resume)
        park(fibers, shadow, switch_index);
    const bool is_last = parked && !--parked->stacks;
    if (is_last)
        map_set(&fibers->by_call, call_ip, 0);
    if (!may_resume)
        park(fibers, shadow, switch_index);
    shadow_close(shadow);
    if (parked)
        shadow_restore(shadow, parked->frames, parked->count);
    shadow_be_in(shadow, branch);
    if (is_last)
        free(parked);
}

void fibers_fini(struct fibers *fibers)
{
    for (size_t i = 0; i < fibers->by_call.capacity; i++)
        free((void *)(uintptr_t)fibers->by_call.slots[i].value);
    map_fini(&fibers->by_call);
    *fibers = (struct fibers){0};
}
