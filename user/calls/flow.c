#include "calls/flow.h"

#define DIRECT_CALL_BYTES 5
/* Lock elision returns from a few frames within its transaction. */
#define TRANSACTION_FRAMES 32

static void note_entry(struct call_flow *flow, const struct branch *branch)
{
    if (branch->function->role && shadow_top(&flow->shadow)->function == branch->function)
        exits_note_entry(&flow->exits, &flow->shadow);
}

void flow_call(struct call_flow *flow, const struct branch *branch)
{
    struct shadow *shadow = &flow->shadow;
    const struct frame *top = shadow_top(shadow);
    /* A call to the next instruction only reads the program counter. */
    if (branch->to == branch->from + DIRECT_CALL_BYTES && !(branch->flags & BRANCH_TO_ENTRY))
        return;
    const bool is_undrawn = top && (branch->function->role == FN_ROLE_THUNK ||
                                    (branch->function == top->function &&
                                     !(branch->flags & (BRANCH_TO_ENTRY | BRANCH_UNBOUNDED))));
    shadow_push(shadow, frame_of(branch, is_undrawn ? FRAME_UNDRAWN : FRAME_CALL, branch->from));
    note_entry(flow, branch);
}

/* The top frame is a thunk that has reached its target: draws a call of the branch's function. */
static void call_through_thunk(struct call_flow *flow, const struct branch *branch)
{
    struct shadow *shadow = &flow->shadow;
    const uint64_t call_ip = shadow->frames.items[--shadow->frames.count].origin_ip;
    shadow_push(shadow, frame_of(branch, FRAME_CALL, call_ip));
    note_entry(flow, branch);
}

static bool is_resumed_elsewhere(const struct frame *frame)
{
    return frame->kind == FRAME_HANDLER || frame->kind == FRAME_DETOUR;
}

void flow_jump(struct call_flow *flow, const struct branch *branch)
{
    struct shadow *shadow = &flow->shadow;
    const struct frame *top = shadow_top(shadow);
    const bool to_middle = !(branch->flags & BRANCH_TO_ENTRY);
    if (!top || top->function == branch->function || branch->function->role == FN_ROLE_THUNK) {
        shadow_be_in(shadow, branch);
    } else if (top->kind == FRAME_UNDRAWN && top->function->role == FN_ROLE_THUNK) {
        call_through_thunk(flow, branch);
    } else if (top->function->role == FN_ROLE_STACK_SWITCH && !top->in_kernel &&
               branch->function->role != FN_ROLE_STACK_SWITCH) {
        fibers_switch(&flow->fibers, shadow, branch);
    } else if (to_middle && is_resumed_elsewhere(top) && shadow->frames.count > 1 &&
               top[-1].function == branch->function) {
        shadow_pop_to(shadow, shadow->frames.count - 1);
    } else if (!to_middle || branch->flags & BRANCH_DIRECT ||
               !exits_follow(&flow->exits, shadow, branch)) {
        shadow_be_in(shadow, branch);
        note_entry(flow, branch);
    }
}

static void return_from(struct shadow *shadow, size_t index, const struct branch *branch)
{
    if (!index) {
        shadow_find_caller(shadow, 0, branch);
        return;
    }
    shadow_pop_to(shadow, index);
    shadow_be_in(shadow, branch);
}

/* A retpoline overwrites the address that its last call left. False if it is a return after all. */
static bool return_from_undrawn(struct call_flow *flow, const struct branch *branch)
{
    struct shadow *shadow = &flow->shadow;
    if (shadow_returns_from(shadow, shadow->frames.count - 1, branch)) {
        return_from(shadow, shadow->frames.count - 1, branch);
        return true;
    }
    const size_t drawn = shadow_drawn_depth(shadow);
    const bool returns = drawn && shadow_returns_from(shadow, drawn - 1, branch);
    if (--shadow->frames.count > drawn && !returns &&
        branch->flags & (BRANCH_TO_ENTRY | BRANCH_UNBOUNDED)) {
        call_through_thunk(flow, branch);
        return true;
    }
    shadow->frames.count = drawn;
    if (returns || (drawn && !(branch->flags & BRANCH_TO_ENTRY) &&
                    shadow_top(shadow)->function != branch->function))
        return false;
    flow_jump(flow, branch);
    return true;
}

/* An iret within the kernel. One to its own function only serialises the CPU. */
static void return_from_interrupt(struct shadow *shadow, const struct branch *branch)
{
    const size_t floor = shadow_floor(shadow);
    const struct frame *entry = &shadow->frames.items[floor];
    if (branch->to != entry->origin_ip && shadow_top(shadow)->function == branch->function)
        return;
    if (entry->kind == FRAME_INFERRED)
        shadow_find_caller(shadow, floor, branch);
    else if (entry->kind == FRAME_INTERRUPT && (!floor || entry[-1].in_kernel))
        return_from(shadow, floor, branch);
    else
        shadow_start_afresh(shadow, branch);
}

/* False unless it is the return of a signal handler, which goes to the restorer. */
static bool return_from_handler(struct shadow *shadow, const struct branch *branch)
{
    struct frame *top = shadow_top(shadow);
    const size_t index = shadow->frames.count - 1;
    if (branch->to == top->origin_ip) {
        return_from(shadow, index, branch); /* a call that was injected, as Go's preemption is */
    } else if (index &&
               (top->kind == FRAME_DETOUR || shadow_returns_from(shadow, index - 1, branch))) {
        shadow_pop_to(shadow, index);
        return false;
    } else {
        top->kind = FRAME_RESTORER;
        shadow_be_in(shadow, branch);
    }
    return true;
}

/* The top frame's call did not leave this address: an unwinder, a trampoline, or another stack. */
static void stray_return(struct call_flow *flow, const struct branch *branch)
{
    struct shadow *shadow = &flow->shadow;
    for (size_t i = shadow->frames.count, floor = shadow_floor(shadow); i-- > floor;) {
        if (shadow_returns_from(shadow, i, branch)) {
            return_from(shadow, i, branch);
            return;
        }
    }
    const bool in_kernel = goes_to_kernel(branch);
    if (branch->flags & BRANCH_TO_ENTRY)
        shadow_be_in(shadow, branch);
    else if ((in_kernel || !fibers_await(&flow->fibers, branch)) &&
             shadow_unwind_to(shadow, branch))
        return;
    else if (in_kernel)
        shadow_start_afresh(shadow, branch);
    else
        fibers_switch(&flow->fibers, shadow, branch);
}

void flow_return(struct call_flow *flow, const struct branch *branch)
{
    struct shadow *shadow = &flow->shadow;
    const struct frame *top = shadow_top(shadow);
    if (!top) {
        shadow_be_in(shadow, branch);
        return;
    }
    if (top->in_kernel && (branch->flags & BRANCH_RESUMES || top->kind == FRAME_INTERRUPT)) {
        return_from_interrupt(shadow, branch);
        return;
    }
    if (top->kind == FRAME_UNDRAWN && return_from_undrawn(flow, branch))
        return;
    if (is_resumed_elsewhere(shadow_top(shadow)) && return_from_handler(shadow, branch))
        return;
    top = shadow_top(shadow);
    const size_t index = shadow->frames.count - 1;
    if (top->function->role == FN_ROLE_STACK_SWITCH && !top->in_kernel)
        fibers_switch(&flow->fibers, shadow, branch);
    else if (top->kind == FRAME_INFERRED && index && top[-1].in_kernel &&
             top[-1].function == branch->function)
        shadow_pop_to(shadow, index);
    else if (top->kind == FRAME_INFERRED)
        shadow_find_caller(shadow, index, branch);
    else if (shadow_returns_from(shadow, index, branch))
        return_from(shadow, index, branch);
    else
        stray_return(flow, branch);
}

void flow_begin_transaction(struct call_flow *flow)
{
    const struct shadow *shadow = &flow->shadow;
    struct transaction *transaction = &flow->transaction;
    transaction->depth = sub_or_zero(shadow->frames.count, TRANSACTION_FRAMES);
    transaction->frames.count = 0;
    for (size_t i = transaction->depth; i < shadow->frames.count; i++)
        *vec_add(&transaction->frames) = shadow->frames.items[i];
}

bool flow_undo_transaction(struct call_flow *flow, const struct branch *branch)
{
    struct shadow *shadow = &flow->shadow;
    const struct transaction *transaction = &flow->transaction;
    const struct frame *saved = transaction->frames.items;
    const size_t count = transaction->frames.count;
    if (!count || saved[count - 1].function != branch->function ||
        shadow->frames.count < transaction->depth)
        return false;
    size_t kept = 0;
    for (; kept < min_u64(count, shadow->frames.count - transaction->depth); kept++) {
        const struct frame *frame = &shadow->frames.items[transaction->depth + kept];
        if (frame->function != saved[kept].function || frame->origin_ip != saved[kept].origin_ip)
            break;
    }
    if (!transaction->depth && !kept)
        shadow_close(shadow);
    shadow_pop_to(shadow, transaction->depth + kept);
    shadow_restore(shadow, saved + kept, count - kept);
    return true;
}

void flow_fini(struct call_flow *flow)
{
    vec_fini(&flow->shadow.frames);
    vec_fini(&flow->transaction.frames);
    exits_fini(&flow->exits);
    fibers_fini(&flow->fibers);
}
