/*
 * Follows a thread into the kernel and back, through pauses of the tracing and through gaps. The
 * branches in between go to flow.c, except the plain calls and returns that nearly all of them are.
 */
#include "calls/call_builder.h"

#include "calls/flow.h"

#include <string.h>

#define SYSCALL_BYTES 2
#define RUN_BRANCHES 512
#define PREFETCH_BRANCHES 32

/* Where the thread left user mode, or tracing stopped. */
struct pause {
    uint64_t ip; /* 0 if unknown */
    bool at_syscall;
};

struct call_builder {
    struct call_flow flow;
    const struct process *process; /* may be NULL */
    struct pause pause;
    uint64_t syscall_ns; /* when the last syscall was made */
    bool synced;
    bool is_away;            /* a STEP_AWAY has not ended */
    const char *lost_reason; /* of the STEP_LOST that has not ended, else NULL */
    uint64_t lost_ns;
    bool in_unknown_kernel; /* the last branch went to kernel code that has no function */
    bool may_have_moved;    /* user code may have run in a gap */
};

struct call_builder *call_builder_new(const struct model *model, thread_id thread)
{
    const struct thread *own = &model->threads.items[thread];
    struct call_builder *builder = xcalloc(1, sizeof(*builder));
    if (own->process < model->processes.count)
        builder->process = &model->processes.items[own->process];
    builder->flow.shadow.pacer = (struct pacer){.thread = own, .floor_ns = own->start_ns};
    /* Calls that are known only by their waits cannot be paired by counting. */
    if (!thread_has_whole_syscalls(own))
        builder->flow.shadow.pacer.next_syscall = own->syscalls.count;
    return builder;
}

static void add_step(struct call_builder *builder, enum step_kind kind)
{
    shadow_step(&builder->flow.shadow, kind, NULL);
}

static bool has_kernel_frames(const struct call_builder *builder)
{
    const struct frame *top = shadow_top(&builder->flow.shadow);
    return top && top->in_kernel;
}

static struct pause origin_of(const struct frame *frame)
{
    return (struct pause){frame->origin_ip, frame->at_syscall};
}

static void push_at(struct call_builder *builder, const struct branch *branch, enum frame_kind kind,
                    struct pause origin)
{
    struct frame frame = frame_of(branch, kind, origin.ip);
    frame.at_syscall = origin.at_syscall;
    shadow_push(&builder->flow.shadow, frame);
}

/* Sets `pause` to where the kernel was entered. */
static void pop_kernel_frames(struct call_builder *builder)
{
    struct shadow *shadow = &builder->flow.shadow;
    const size_t depth = shadow_user_depth(shadow);
    if (depth < shadow->frames.count)
        builder->pause = origin_of(&shadow->frames.items[depth]);
    shadow_pop_to(shadow, depth);
}

/* An interrupted syscall is restarted by running its instruction again. */
static bool resumes(struct pause pause, uint64_t ip)
{
    return ip == pause.ip || (pause.at_syscall && ip == pause.ip + SYSCALL_BYTES);
}

static bool has_new_program(const struct call_builder *builder, const struct branch *branch)
{
    if (!builder->pause.at_syscall)
        return false;
    const struct mapping *old =
        builder->process
            ? process_mapping_at(builder->process, builder->pause.ip, builder->syscall_ns)
            : NULL;
    return (old && old->end_ns <= branch->time_ns) ||
           (branch->function->role == FN_ROLE_PROGRAM_ENTRY && branch->flags & BRANCH_TO_ENTRY);
}

/* A signal, or an abort of an rseq section, shows only as user code that resumes elsewhere. */
static void resume_user_code(struct call_builder *builder, const struct branch *branch)
{
    struct shadow *shadow = &builder->flow.shadow;
    struct pause pause = builder->pause;
    const bool is_exact = !builder->may_have_moved;
    builder->may_have_moved = false;
    if (shadow->frames.count && shadow_top(shadow)->kind == FRAME_RESTORER && pause.at_syscall) {
        pause = origin_of(shadow_top(shadow));
        shadow_pop_to(shadow, shadow->frames.count - 1);
    }
    const struct frame *top = shadow_top(shadow);
    const bool to_entry = branch->flags & BRANCH_TO_ENTRY;
    if (!top || resumes(pause, branch->to) ||
        (top->function == branch->function && (!to_entry || !pause.ip))) {
        shadow_be_in(shadow, branch);
    } else if (has_new_program(builder, branch)) {
        fibers_fini(&builder->flow.fibers);
        shadow_start_afresh(shadow, branch);
    } else if (is_exact && (to_entry || branch->flags & BRANCH_UNBOUNDED)) {
        push_at(builder, branch, FRAME_HANDLER, pause);
    } else if (!shadow_unwind_to(shadow, branch)) {
        if (is_exact && pause.ip && !pause.at_syscall)
            push_at(builder, branch, FRAME_DETOUR, pause);
        else
            shadow_start_afresh(shadow, branch);
    }
}

static void leave_kernel(struct call_builder *builder, const struct branch *branch)
{
    struct shadow *shadow = &builder->flow.shadow;
    pop_kernel_frames(builder);
    add_step(builder, STEP_RESUME);
    if (shadow->frames.count)
        resume_user_code(builder, branch);
    else
        shadow_find_caller(shadow, 0, branch);
}

static void enter_syscall(struct call_builder *builder, const struct branch *branch)
{
    add_step(builder, STEP_SYSCALL);
    builder->syscall_ns = branch->time_ns;
    push_at(builder, branch, FRAME_SYSCALL, (struct pause){branch->from, true});
}

/* The thread is in kernel code, and no branch has shown it going there. */
static void find_in_kernel(struct call_builder *builder, const struct branch *branch)
{
    if (branch->function->role == FN_ROLE_SYSCALL_ENTRY && branch->flags & BRANCH_TO_ENTRY)
        enter_syscall(builder, branch);
    else
        push_at(builder, branch, FRAME_INFERRED, builder->pause);
}

/* A thread's event stops and starts in two different callees of the scheduler. */
static void switch_in(struct shadow *shadow, const struct branch *branch)
{
    size_t depth = shadow->frames.count;
    while (depth && strcmp(shadow->frames.items[depth - 1].function->name, "__schedule") != 0)
        depth--;
    if (!depth || shadow_top(shadow)->function == branch->function) {
        shadow_be_in(shadow, branch);
        return;
    }
    shadow_pop_to(shadow, depth);
    shadow_push(shadow, frame_of(branch, FRAME_INFERRED, 0));
}

/* perf's text may leave out jumps, so a sync in another function stands for one. */
static void on_sync(struct call_builder *builder, const struct branch *branch)
{
    struct call_flow *flow = &builder->flow;
    const struct frame *top = shadow_top(&flow->shadow);
    if (top &&
        (exits_is_under_way(&flow->shadow) || top->function->role || top->kind == FRAME_UNDRAWN))
        flow_jump(flow, branch);
    else
        shadow_be_in(&flow->shadow, branch);
}

static void follow_in_mode(struct call_builder *builder, const struct branch *branch)
{
    struct call_flow *flow = &builder->flow;
    switch (branch->kind) {
    case BRANCH_CALL:
        flow_call(flow, branch);
        break;
    case BRANCH_RETURN:
        flow_return(flow, branch);
        break;
    case BRANCH_ABORT:
        if (!flow_undo_transaction(flow, branch))
            flow_jump(flow, branch);
        break;
    case BRANCH_START:
        if (flow_undo_transaction(flow, branch))
            break;
        if (goes_to_kernel(branch))
            switch_in(&flow->shadow, branch);
        else
            resume_user_code(builder, branch);
        break;
    case BRANCH_SYNC:
        if (builder->may_have_moved && !goes_to_kernel(branch))
            resume_user_code(builder, branch);
        else
            on_sync(builder, branch);
        break;
    default:
        flow_jump(flow, branch);
    }
}

static void end_absence(struct call_builder *builder)
{
    if (builder->is_away || builder->lost_reason)
        add_step(builder, STEP_BACK);
    builder->is_away = false;
    builder->lost_reason = NULL;
}

/* The calls stay open through a syscall that was under way. A gap within them goes on. */
static void end_calls(struct call_builder *builder)
{
    pop_kernel_frames(builder);
    if (builder->pause.at_syscall && !builder->lost_reason)
        add_step(builder, STEP_RESUME);
    shadow_close(&builder->flow.shadow);
    builder->pause = (struct pause){0};
    builder->lost_reason = NULL;
    builder->is_away = builder->may_have_moved = builder->in_unknown_kernel = false;
}

/*
 * Whether the user's frames may be as they were before a gap in kernel code, which ends here. Many
 * callers share one syscall instruction, so after a further syscall no address proves that.
 */
static bool outlast_gap(const struct call_builder *builder, const struct branch *branch)
{
    const struct shadow *shadow = &builder->flow.shadow;
    const struct thread *thread = shadow->pacer.thread;
    const size_t begun =
        vec_count_up_to(&thread->syscalls, start_ns, builder->lost_ns) +
        (builder->pause.at_syscall && !thread_syscall_at(thread, builder->lost_ns));
    if (vec_count_up_to(&thread->syscalls, start_ns, branch->time_ns) > begun)
        return false;
    bool is_open = goes_to_kernel(branch) || resumes(builder->pause, branch->to);
    for (size_t i = shadow->frames.count; i-- && !is_open;)
        is_open = shadow->frames.items[i].function == branch->function;
    return is_open;
}

/* Tells the pacer where the thread has been since its last branch. */
static void catch_up(struct call_builder *builder, const struct branch *branch)
{
    const bool in_kernel = goes_to_kernel(branch) && branch->kind != BRANCH_SYSCALL;
    if (builder->lost_reason && !outlast_gap(builder, branch)) {
        end_calls(builder);
        builder->flow.shadow.joined = false;
    }
    if (!builder->synced)
        add_step(builder, in_kernel ? STEP_SYNC_KERNEL : STEP_SYNC);
    if (branch->kind == BRANCH_START || (builder->pause.at_syscall && !in_kernel))
        add_step(builder, in_kernel ? STEP_SWITCH_IN : STEP_RESUME);
    builder->synced = true;
    builder->in_unknown_kernel = false;
    end_absence(builder);
}

static void follow(struct call_builder *builder, const struct branch *branch)
{
    struct call_flow *flow = &builder->flow;
    const bool in_transaction =
        branch->flags & BRANCH_IN_TRANSACTION && branch->kind != BRANCH_ABORT;
    catch_up(builder, branch);
    if (in_transaction && !flow->transaction.frames.count)
        flow_begin_transaction(flow);

    if (branch->kind == BRANCH_SYSCALL) {
        if (has_kernel_frames(builder))
            pop_kernel_frames(builder);
        enter_syscall(builder, branch);
    } else if (branch->kind == BRANCH_INTERRUPT) {
        push_at(builder, branch, FRAME_INTERRUPT, (struct pause){.ip = branch->from});
    } else if (goes_to_kernel(branch) == has_kernel_frames(builder)) {
        follow_in_mode(builder, branch);
    } else if (goes_to_kernel(branch)) {
        find_in_kernel(builder, branch);
    } else {
        leave_kernel(builder, branch);
    }

    if (!in_transaction && branch->kind != BRANCH_SYNC)
        flow->transaction.frames.count = 0;
    builder->pause = (struct pause){0};
}

/* A gap or absence starts when the step before it happens, so the two are joined. */
static void add_absence(struct call_builder *builder, enum step_kind kind, const char *reason)
{
    builder->flow.shadow.joined = true;
    shadow_step(&builder->flow.shadow, kind, reason);
}

static void go_away(struct call_builder *builder, const char *reason)
{
    if (builder->flow.shadow.frames.count && !has_kernel_frames(builder) && !builder->lost_reason) {
        add_absence(builder, STEP_AWAY, reason);
        builder->is_away = true;
    }
}

static void return_to_untraced_code(struct call_builder *builder, const struct branch *branch)
{
    struct shadow *shadow = &builder->flow.shadow;
    if (!shadow->frames.count || goes_to_kernel(branch))
        return;
    if (has_kernel_frames(builder)) {
        shadow_pop_to(shadow, shadow_user_depth(shadow));
        add_step(builder, STEP_RESUME);
    } else if (!builder->in_unknown_kernel) {
        shadow_pop_to(shadow, shadow->frames.count - 1);
    }
    if (!shadow->frames.count)
        shadow_close(shadow);
}

static void leave_traced_code(struct call_builder *builder, const struct branch *branch)
{
    if (branch->kind == BRANCH_SYSCALL && builder->synced) {
        if (!thread_has_whole_syscalls(builder->flow.shadow.pacer.thread))
            go_away(builder, "syscall");
        add_step(builder, STEP_SYSCALL);
        builder->pause = (struct pause){branch->from, true};
        builder->syscall_ns = branch->time_ns;
    } else if (branch->kind == BRANCH_STOP || branch->kind == BRANCH_INTERRUPT) {
        if (!builder->pause.ip && branch->from) {
            builder->pause.ip = branch->from;
            go_away(builder, NULL);
        }
    } else if (branch->kind == BRANCH_RETURN) {
        return_to_untraced_code(builder, branch);
    }
    if (branch->to)
        builder->in_unknown_kernel = goes_to_kernel(branch);
}

/* True for an overflow or a decode error. Where a ring lacks data, anything may have run. */
static bool is_brief(const char *reason)
{
    return !strstr(reason, "PT data");
}

static void on_gap(struct call_builder *builder, const struct branch *branch)
{
    const bool in_kernel =
        has_kernel_frames(builder) || builder->in_unknown_kernel || builder->lost_reason;
    if (!in_kernel || !shadow_user_depth(&builder->flow.shadow) || !is_brief(branch->reason)) {
        end_calls(builder);
        add_absence(builder, STEP_GAP, branch->reason);
    } else if (branch->reason != builder->lost_reason) {
        builder->is_away = false;
        end_absence(builder);
        pop_kernel_frames(builder);
        add_absence(builder, STEP_LOST, branch->reason);
        builder->lost_reason = branch->reason;
        builder->lost_ns = branch->time_ns;
        builder->may_have_moved = true;
    }
    builder->flow.transaction.frames.count = 0;
    builder->synced = false;
}

static void add_branch(struct call_builder *builder, const struct branch *branch)
{
    struct shadow *shadow = &builder->flow.shadow;
    pacer_stamp(&shadow->pacer, branch->time_ns);
    shadow->joined = false;
    if (branch->kind == BRANCH_GAP) {
        on_gap(builder, branch);
    } else if (branch->kind == BRANCH_PTWRITE) {
        pacer_add(&shadow->pacer, (struct step){.value = branch->to, .kind = STEP_PTWRITE});
    } else if (branch->kind == BRANCH_FREQUENCY) {
        pacer_pass_on(&shadow->pacer,
                      &(struct step){branch->time_ns, .value = branch->to, .kind = STEP_FREQUENCY},
                      1);
    } else if (branch->kind == BRANCH_TIME || branch->kind >= BRANCH_FREQUENCY) {
        return;
    } else if (branch->function && branch->kind != BRANCH_STOP) {
        follow(builder, branch);
    } else {
        leave_traced_code(builder, branch);
    }
}

static bool is_in_plain_code(const struct call_builder *builder)
{
    return builder->synced && !builder->pause.ip && !builder->pause.at_syscall &&
           !builder->in_unknown_kernel && !builder->flow.transaction.frames.count &&
           builder->flow.shadow.frames.count;
}

/* Takes branches for as long as they are plain calls, tail calls and returns. Gives the next. */
static const struct branch *add_plain_branches(struct shadow *shadow, const struct branch *branch,
                                               const struct branch *end, uint64_t *calls)
{
    struct pacer *pacer = &shadow->pacer;
    struct frame *const bottom = shadow->frames.items;
    struct frame *const last = bottom + min_u64(shadow->frames.capacity, FRAME_LIMIT) - 1;
    struct frame *top = shadow_top(shadow);
    const bool in_kernel = top->in_kernel;
    vec_reserve(&pacer->steps, pacer->steps.count + 2 * (size_t)(end - branch));
    struct step *step = pacer->steps.items + pacer->steps.count;
    uint64_t plain_calls = 0;
    for (; branch < end; branch++) {
        __builtin_prefetch(branch + PREFETCH_BRANCHES);
        if (branch->time_ns > pacer->stamp_ns) {
            pacer->steps.count = (size_t)(step - pacer->steps.items);
            pacer_stamp(pacer, branch->time_ns);
            step = pacer->steps.items + pacer->steps.count;
        }
        const uint8_t kind = branch->kind;
        const struct function *function = branch->function;
        if (kind == BRANCH_RETURN) {
            /* A match with the caller's frame proves the function and the mode. */
            if (UNLIKELY(branch->flags || top == bottom || top->kind != FRAME_CALL ||
                         top[-1].function != function || top->function->role ||
                         !follows_call(branch->to, top->origin_ip)))
                break;
            top--;
            *step++ = (struct step){.kind = STEP_END};
        } else if (kind == BRANCH_TIME) {
            continue;
        } else if (UNLIKELY(kind > BRANCH_JUMP ||
                            (branch->flags & ~BRANCH_DIRECT) != BRANCH_TO_ENTRY || !function ||
                            function->role || goes_to_kernel(branch) != in_kernel)) {
            break;
        } else if (kind == BRANCH_CALL) {
            if (UNLIKELY(top == last))
                break;
            *++top = (struct frame){
                .function = function, .origin_ip = branch->from, .in_kernel = in_kernel};
            *step++ = (struct step){.function = function, .kind = STEP_BEGIN};
            plain_calls++;
        } else {
            if (UNLIKELY(top->kind != FRAME_CALL || top->function->role ||
                         top->function == function))
                break;
            top->former = top->function;
            top->function = function;
            *step++ = (struct step){.kind = STEP_END};
            *step++ = (struct step){.function = function, .kind = STEP_BEGIN, .joined = true};
            pacer->joined_count++;
        }
    }
    pacer->steps.count = (size_t)(step - pacer->steps.items);
    shadow->frames.count = (size_t)(top - bottom) + 1;
    *calls += plain_calls;
    return branch;
}

uint64_t call_builder_add(struct call_builder *builder, const struct branch *branches, size_t count,
                          struct buffer *steps)
{
    struct shadow *shadow = &builder->flow.shadow;
    shadow->pacer.out = steps;
    const struct branch *const end = branches + count;
    uint64_t calls = 0;
    for (const struct branch *branch = branches; branch < end;) {
        if (is_in_plain_code(builder))
            branch = add_plain_branches(
                shadow, branch, branch + min_u64((size_t)(end - branch), RUN_BRANCHES), &calls);
        if (branch < end) {
            calls += branch->kind == BRANCH_CALL;
            add_branch(builder, branch++);
        }
        pacer_limit_waiting(&shadow->pacer);
    }
    return calls;
}

void call_builder_release(struct call_builder *builder, struct buffer *steps)
{
    struct pacer *pacer = &builder->flow.shadow.pacer;
    pacer->out = steps;
    pacer_shrink(pacer);
    vec_foreach(waiting, &pacer->steps)
        if (waiting->kind == STEP_CALLER || waiting->kind == STEP_KERNEL_CALLER)
            return;
    pacer_pass_on(pacer, &(struct step){.kind = STEP_RELEASE}, 1);
}

void call_builder_finish(struct call_builder *builder, struct buffer *steps)
{
    struct shadow *shadow = &builder->flow.shadow;
    shadow->pacer.out = steps;
    shadow->joined = builder->is_away;
    end_calls(builder);
    pacer_fini(&shadow->pacer);
    flow_fini(&builder->flow);
    free(builder);
}
