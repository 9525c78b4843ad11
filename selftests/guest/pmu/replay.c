// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A thread takes up a script at its opening mark. From then on, traced or not, each of its
 * syscalls moves it to the script's next one, so it stays in step wherever it runs and whichever
 * event traces it.
 *
 * A stretch is a traced thread's time in user mode. It opens at the real return to user mode and
 * closes at a syscall, a context switch or the event's stop. Only then is its length known, so its
 * branches are written then, evenly spaced. A stretch that ends early gets half of the branches up
 * to the next syscall, which puts preemptions in the middle of functions.
 *
 * Where the kernel is traced, a stretch ends by entering kernel_path.h, and the thread waits there.
 * If it loses the CPU, tracing stops at that place, and starts there again before the next stretch.
 */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include "replay.h"

#include "kernel_path.h"

#include <asm/msr.h>
#include <linux/kernel_read_file.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/tracepoint.h>
#include <linux/user-return-notifier.h>
#include <linux/vmalloc.h>

#define MAX_PLAYERS 256

/* A thread with a script. Only that thread touches it. */
struct player {
    struct task_struct *task; /* NULL in a free slot */
    const struct branch *next;
    uint64_t ip;           /* in the script's addresses */
    uint64_t bias;         /* from those to the thread's */
    enum kernel_gate gate; /* by which it last left user mode */
};

struct stage {
    struct trace_unit *unit; /* NULL while this CPU does not trace */
    struct player *player;   /* of the open stretch */
    uint64_t opened_tsc;
    bool traces_user;
    bool traces_kernel;
    bool is_waiting; /* tracing is on, at kernel_path_waiting_ip */
    struct user_return_notifier notifier;
};

static const struct branch *script;
static size_t script_length;
static struct player players[MAX_PLAYERS];
static DEFINE_PER_CPU(struct stage, stages);

static unsigned int divergences;
module_param(divergences, uint, 0444);
MODULE_PARM_DESC(divergences, "Times that a thread could not be kept in step with its script");
static unsigned int preemptions;
module_param(preemptions, uint, 0444);
MODULE_PARM_DESC(preemptions, "Times that a traced thread was switched out in user mode");

static struct player *current_player(void)
{
    for (size_t i = 0; i < MAX_PLAYERS; i++)
        if (READ_ONCE(players[i].task) == current)
            return &players[i];
    return NULL;
}

static void stop_waiting(struct stage *stage)
{
    const struct branch stop = {.kind = BRANCH_INTERRUPT, .from = kernel_path_waiting_ip()};

    if (stage->is_waiting)
        trace_unit_branch(stage->unit, &stop, rdtsc_ordered());
    stage->is_waiting = false;
}

static void release(struct player *player)
{
    stop_waiting(this_cpu_ptr(&stages));
    smp_store_release(&player->task, NULL);
}

/* There always is one, as the script ends with a mark. */
static const struct branch *next_syscall(const struct player *player)
{
    const struct branch *branch = player->next;

    while (branch->kind != BRANCH_SYSCALL)
        branch++;
    return branch;
}

static void trace(const struct stage *stage, struct branch branch, uint64_t tsc)
{
    branch.from += stage->player->bias;
    branch.to += stage->player->bias;
    if (stage->traces_user)
        trace_unit_branch(stage->unit, &branch, tsc);
}

static void enter_kernel(struct stage *stage, enum kernel_gate gate, uint64_t tsc)
{
    const struct player *player = stage->player;
    struct branch branch = {.kind = gate == BY_SYSCALL ? BRANCH_SYSCALL : BRANCH_INTERRUPT,
                            .from = player->ip + player->bias,
                            .to = stage->traces_kernel ? kernel_path_entry(gate) : 0};

    if (!stage->traces_user)
        branch.kind = BRANCH_RESUME;
    trace_unit_branch(stage->unit, &branch, tsc);
    if (stage->traces_kernel)
        kernel_path_enter(stage->unit, gate, tsc);
    stage->is_waiting = stage->traces_kernel;
}

static void leave_kernel(struct stage *stage, uint64_t tsc)
{
    const struct player *player = stage->player;
    struct branch branch = {.kind = BRANCH_RESUME, .to = kernel_path_waiting_ip()};

    if (!stage->is_waiting)
        trace_unit_branch(stage->unit, &branch, tsc);
    stage->is_waiting = false;
    kernel_path_leave(stage->unit, player->gate, tsc);
    /* To the unit, a sysret is a jump, or else one more way out of traced code. */
    branch.kind = stage->traces_user ? BRANCH_INDIRECT_JUMP : BRANCH_SYSCALL;
    branch.to = stage->traces_user ? player->ip + player->bias : 0;
    trace_unit_branch(stage->unit, &branch, tsc);
}

static void close_stretch(struct stage *stage, bool at_syscall)
{
    struct player *player = stage->player;

    if (!player)
        return;
    const uint64_t now_tsc = rdtsc_ordered();
    const uint64_t count = (next_syscall(player) - player->next) / (at_syscall ? 1 : 2);

    for (uint64_t i = 1; i <= count; i++, player->next++) {
        trace(stage, *player->next,
              stage->opened_tsc + (now_tsc - stage->opened_tsc) * i / (count + 1));
        player->ip = player->next->to;
    }
    player->gate = at_syscall ? BY_SYSCALL : BY_INTERRUPT;
    enter_kernel(stage, player->gate, now_tsc);
    stage->player = NULL;
}

static void on_user_return(struct user_return_notifier *notifier)
{
    struct stage *stage = container_of(notifier, struct stage, notifier);

    if (stage->player)
        return;
    stage->player = current_player();
    if (!stage->player)
        return;
    stage->opened_tsc = rdtsc_ordered();
    if (stage->traces_kernel)
        leave_kernel(stage, stage->opened_tsc);
    else
        trace(stage, (struct branch){.kind = BRANCH_RESUME, .to = stage->player->ip},
              stage->opened_tsc);
}

static void pass_syscall(struct player *player, const struct branch *syscall)
{
    player->ip = syscall[1].to;
    player->next = syscall + 2;
    player->gate = BY_SYSCALL;
}

static void take_up_script(uint32_t mark, uint64_t return_ip)
{
    const struct branch *opening = script;

    while (opening < script + script_length &&
           !(branch_is_script_mark(opening) && opening->argument == mark))
        opening++;
    for (size_t i = 0; i < MAX_PLAYERS && opening + 2 < script + script_length; i++) {
        if (cmpxchg(&players[i].task, NULL, current))
            continue;
        pass_syscall(&players[i], opening);
        players[i].bias = return_ip - players[i].ip;
        return;
    }
    divergences++;
    pr_warn("no script or no free slot for mark %#x\n", mark);
}

static void follow_syscall(struct player *player, long number, uint64_t return_ip)
{
    const struct branch *expected = next_syscall(player);
    const bool in_step = number == expected->syscall &&
                         return_ip == expected->from + expected->size_bytes + player->bias;

    close_stretch(this_cpu_ptr(&stages), in_step);
    if (!in_step) {
        divergences++;
        pr_warn("thread %d made syscall %ld where its script has %u\n", current->pid, number,
                expected->syscall);
    }
    if (in_step && !branch_is_script_mark(expected))
        pass_syscall(player, expected);
    else
        release(player);
}

static void on_sys_enter(void *unused, struct pt_regs *regs, long number)
{
    struct player *player = current_player();
    unsigned long flags;

    local_irq_save(flags);
    if (player)
        follow_syscall(player, number, regs->ip);
    else if (is_script_mark(number, regs->di))
        take_up_script(regs->di, regs->ip);
    local_irq_restore(flags);
}

/* perf may swap two threads' contexts and leave the event running, so its stop is not enough. */
static void on_sched_switch(void *unused, bool preempt, struct task_struct *previous,
                            struct task_struct *next, unsigned int previous_state)
{
    struct stage *stage = this_cpu_ptr(&stages);

    if (!stage->unit)
        return;
    preemptions += stage->player != NULL;
    close_stretch(stage, false);
    stop_waiting(stage);
    trace_unit_forget_calls(stage->unit);
}

static void on_process_exit(void *unused, struct task_struct *task)
{
    struct player *player = current_player();
    unsigned long flags;

    if (!player)
        return;
    local_irq_save(flags);
    close_stretch(this_cpu_ptr(&stages), false);
    release(player);
    local_irq_restore(flags);
}

void replay_start(struct trace_unit *unit, bool user, bool kernel)
{
    struct stage *stage = this_cpu_ptr(&stages);

    stage->unit = unit;
    stage->traces_user = user;
    stage->traces_kernel = kernel;
    stage->notifier.on_user_return = on_user_return;
    user_return_notifier_register(&stage->notifier);
}

void replay_stop(void)
{
    struct stage *stage = this_cpu_ptr(&stages);

    if (!stage->unit)
        return;
    close_stretch(stage, false);
    stop_waiting(stage);
    user_return_notifier_unregister(&stage->notifier);
    stage->unit = NULL;
}

static struct probe {
    const char *name;
    void *function;
    struct tracepoint *attached;
} probes[] = {
    {"sys_enter", on_sys_enter},
    {"sched_switch", on_sched_switch},
    {"sched_process_exit", on_process_exit},
};

/* The priority makes a stretch end before any other tracer stamps the same event. */
static void attach_probe(struct tracepoint *tracepoint, void *argument)
{
    struct probe *probe = argument;

    if (!strcmp(tracepoint->name, probe->name) &&
        !tracepoint_probe_register_prio(tracepoint, probe->function, NULL, INT_MAX))
        probe->attached = tracepoint;
}

/* It ends with a mark, and leaves user mode only by syscalls that return. */
static bool script_is_playable(void)
{
    if (!script_length || !branch_is_script_mark(&script[script_length - 1]))
        return false;
    for (const struct branch *branch = script; branch < script + script_length; branch++) {
        if (branch->kind == BRANCH_INTERRUPT || branch->kind >= BRANCH_SIGNAL_HANDLER)
            return false;
        if (branch->kind == BRANCH_SYSCALL && !branch_is_script_mark(branch) &&
            branch[1].kind != BRANCH_RESUME)
            return false;
    }
    return true;
}

static int load_script(const char *path)
{
    void *bytes = NULL;
    const ssize_t size_bytes =
        kernel_read_file_from_path(path, 0, &bytes, INT_MAX, NULL, READING_POLICY);

    if (size_bytes < 0)
        return (int)size_bytes;
    script = bytes;
    script_length = size_bytes / sizeof(*script);
    if (script_is_playable())
        return 0;
    pr_err("%s is not from `ptgen script`, or has a signal between its marks\n", path);
    return -EINVAL;
}

int replay_init(const char *script_path)
{
    int status = script_path ? load_script(script_path) : 0;

    for (size_t i = 0; i < ARRAY_SIZE(probes) && !status; i++) {
        for_each_kernel_tracepoint(attach_probe, &probes[i]);
        status = probes[i].attached ? 0 : -ENOENT;
    }
    if (status)
        replay_fini();
    return status;
}

void replay_fini(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
        if (probes[i].attached)
            tracepoint_probe_unregister(probes[i].attached, probes[i].function, NULL);
    tracepoint_synchronize_unregister();
    kernel_path_fini();
    vfree(script);
}
