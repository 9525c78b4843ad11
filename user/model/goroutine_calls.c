/*
 * Pairs the probed calls of Go by goroutine, by bpf/abi/probe_rules.h. A goroutine parks and goes
 * on in any thread, so its calls are part of no thread's stack.
 */
#include "model/build_state.h"

#include "bpf/abi/probe_rules.h"

struct goroutine_call {
    uint64_t sp;
    struct loose_call call;
};

struct goroutine {
    VEC(struct goroutine_call) open; /* outermost first */
    __u64 restarting;                /* see call_step_counts */
};

static struct goroutine *goroutine_of(struct model_builder *builder, struct track *track,
                                      uint64_t address)
{
    struct goroutines *known = &builder->goroutines;
    const uint64_t key = hash_u64(identity_process_of(builder, track)) + address;
    if (!map_get(&known->by_key, key))
        map_set_pointer(&known->by_key, key,
                        *vec_add(&known->all) = xcalloc(1, sizeof(struct goroutine)));
    return map_get_pointer(&known->by_key, key);
}

static void end_innermost(const struct model_builder *builder, struct goroutine *goroutine,
                          struct thread *thread, uint8_t flags)
{
    struct loose_call call = goroutine->open.items[--goroutine->open.count].call;
    call.window.start_ns = max_u64(call.window.start_ns, builder->model->start_ns);
    call.window.end_ns = builder->now_ns;
    call.flags |= flags;
    if (!builder->in_scene)
        *vec_add(&thread->loose_calls) = call;
}

void goroutine_calls_add(struct model_builder *builder, struct track *track,
                         const struct event *event)
{
    struct goroutine *goroutine = goroutine_of(builder, track, event->probe.goroutine);
    const struct call_step step = {event->probe.sp, (uintptr_t)event->probe.function,
                                   (uint32_t)min_u64(event->probe.step, STEP_NONE)};
    if (!call_step_counts(&goroutine->restarting, &step))
        return;
    while (goroutine->open.count) {
        const struct goroutine_call *open = vec_last(&goroutine->open);
        const enum call_fate fate = call_fate_at(&step, open->sp, (uintptr_t)open->call.function);
        if (fate == CALL_GOES_ON)
            break;
        end_innermost(builder, goroutine, &track->thread,
                      fate == CALL_RETURNED ? 0 : PROBE_UNFINISHED);
        if (fate == CALL_RETURNED)
            return;
    }
    if (step.kind == STEP_LEAVE)
        probes_count_lone_exit(builder, track, event);
    if (step.kind != STEP_ENTER)
        return;
    *vec_add(&goroutine->open) =
        (struct goroutine_call){step.sp,
                                {.window.start_ns = builder->now_ns,
                                 .function = event->probe.function,
                                 .first_thread = track->id,
                                 .flags = builder->in_scene ? PROBE_OPEN_START : 0}};
}

void goroutine_calls_abandon(struct model_builder *builder)
{
    struct goroutines *known = &builder->goroutines;
    vec_foreach(each, &known->all) {
        struct goroutine *goroutine = *each;
        while (goroutine->open.count) {
            struct track *track =
                builder->tracks.items[vec_last(&goroutine->open)->call.first_thread];
            end_innermost(builder, goroutine, &track->thread, PROBE_UNFINISHED);
        }
        vec_fini(&goroutine->open);
        free(goroutine);
    }
    vec_fini(&known->all);
    map_fini(&known->by_key);
    *known = (struct goroutines){0};
}
