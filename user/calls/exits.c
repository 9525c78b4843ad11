#include "calls/exits.h"

#include <string.h>

/* In libgcc: the unwinder, its second phase, the reader of a frame's state, and the lookup. */
#define LOOKUP_MAX_DISTANCE 4

static void note_setjmp(struct exits *exits, struct shadow *shadow)
{
    const struct landing landing = {shadow_top(shadow)->origin_ip, shadow->frames.count - 1};
    if (!landing.depth)
        return;
    struct frame *caller = &shadow->frames.items[landing.depth - 1];
    const size_t live_depth = caller->has_landing ? landing.depth : landing.depth - 1;
    while (exits->landings.count && vec_last(&exits->landings)->depth > live_depth)
        exits->landings.count--;
    caller->has_landing = true;
    for (size_t i = exits->landings.count; i-- && exits->landings.items[i].depth == landing.depth;)
        if (exits->landings.items[i].call_ip == landing.call_ip)
            return;
    *vec_add(&exits->landings) = landing;
}

/*
 * The unwinder's last walk is one call, which looks up each frame from the unwinder's caller to the
 * handler's. Its earlier walks are calls from other addresses.
 */
static void note_lookup(struct exits *exits, const struct shadow *shadow)
{
    const struct frame *frames = shadow->frames.items;
    const size_t top = shadow->frames.count - 1;
    for (size_t i = top; i && top - i < LOOKUP_MAX_DISTANCE; i--) {
        if (frames[i - 1].function->role == FN_ROLE_UNWINDER) {
            exits->walked_frames = frames[i].origin_ip == exits->walk_ip ? exits->walked_frames : 0;
            exits->walk_ip = frames[i].origin_ip;
            exits->walked_frames++;
            return;
        }
    }
}

void exits_note_entry(struct exits *exits, struct shadow *shadow)
{
    const enum function_role role = shadow_top(shadow)->function->role;
    if (role == FN_ROLE_SETJMP)
        note_setjmp(exits, shadow);
    else if (role == FN_ROLE_FRAME_LOOKUP)
        note_lookup(exits, shadow);
    else if (role == FN_ROLE_UNWINDER)
        exits->walked_frames = 0;
}

/* These give the depth that the stack has after the jump, or 0. */

static size_t depth_of_handler(const struct exits *exits, const struct shadow *shadow)
{
    size_t depth = shadow->frames.count;
    for (size_t left = exits->walked_frames; left && depth; left--) {
        const struct frame *frame = &shadow->frames.items[--depth];
        /* A signal handler has the restorer's frame below it, which the shadow lacks. */
        left -= frame->kind == FRAME_HANDLER && left > 1;
    }
    return exits->walked_frames ? depth : 0;
}

static size_t depth_of_setjmp(const struct exits *exits, const struct shadow *shadow, uint64_t ip)
{
    for (size_t i = exits->landings.count; i--;) {
        const struct landing *landing = &exits->landings.items[i];
        if (landing->depth < shadow->frames.count && follows_call(ip, landing->call_ip) &&
            shadow->frames.items[landing->depth - 1].has_landing)
            return landing->depth;
    }
    return 0;
}

bool exits_is_under_way(const struct shadow *shadow)
{
    const struct frame *top = shadow_top(shadow);
    return top->function->role == FN_ROLE_UNWINDER || top->function->role == FN_ROLE_LONGJMP ||
           (shadow->frames.count > 1 && top[-1].function->role == FN_ROLE_LONGJMP);
}

static bool is_ocaml(const struct function *function)
{
    return strncmp(function->name, "caml", strlen("caml")) == 0;
}

bool exits_follow(struct exits *exits, struct shadow *shadow, const struct branch *branch)
{
    const struct frame *top = shadow_top(shadow);
    const bool is_throw = top->function->role == FN_ROLE_UNWINDER;
    const size_t depth =
        is_throw ? depth_of_handler(exits, shadow) : depth_of_setjmp(exits, shadow, branch->to);
    if (depth && (!is_throw || shadow->frames.items[depth - 1].function == branch->function)) {
        shadow_pop_to(shadow, depth);
        shadow_be_in(shadow, branch);
        return true;
    }
    /* Without symbols, a function's cold part looks like another function. */
    if (top->former == branch->function)
        return false;
    const bool passed_all = is_throw && !depth && exits->walked_frames;
    if (!passed_all && shadow_unwind_to(shadow, branch))
        return true;
    const bool surely_leaves =
        exits_is_under_way(shadow) || (is_ocaml(top->function) && is_ocaml(branch->function));
    if (!surely_leaves || branch->kind == BRANCH_SYNC || top->in_kernel)
        return false;
    shadow_find_caller(shadow, 0, branch);
    return true;
}

void exits_fini(struct exits *exits)
{
    vec_fini(&exits->landings);
}
