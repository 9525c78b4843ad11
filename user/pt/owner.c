#include "pt/owner.h"

#include "pt/code_cache.h"

/* How far PT's time may be from a target's sched slice, if another thread may be traced. */
#define CLOCK_SLACK_NS (10 * NS_PER_US)
/* The slack if no other thread was traced: PT stops up to 120 us after the switch is stamped. */
#define SWITCH_SLACK_NS (200 * NS_PER_US)

size_t sched_slice_index_at(const struct cpu *cpu, uint64_t at_ns)
{
    return sub_or_zero(vec_count_up_to(&cpu->slices, start_ns, at_ns), 1);
}

/* A thread that spends the rest of its sched slice in a syscall runs no user code in it. */
static bool is_leaving(const struct thread *thread, uint64_t at_ns, uint64_t end_ns)
{
    const struct syscall *syscall = thread_syscall_at(thread, at_ns);
    return syscall && syscall->end_ns > end_ns && end_ns - at_ns < at_ns - syscall->start_ns;
}

static struct owner next_target(const struct model *model, const struct cpu *cpu, size_t index,
                                uint64_t at_ns, uint64_t slack_ns)
{
    for (; index < cpu->slices.count; index++) {
        const struct sched_slice *slice = &cpu->slices.items[index];
        if (slice->start_ns > at_ns + slack_ns)
            break;
        if (slice->start_ns > at_ns && is_target(model, slice->thread))
            return (struct owner){slice->thread, slice->start_ns};
    }
    return (struct owner){THREAD_NONE, at_ns};
}

static struct owner previous_target(const struct model *model, const struct cpu *cpu, size_t index,
                                    uint64_t at_ns, uint64_t slack_ns)
{
    for (; index && cpu->slices.items[index].start_ns + slack_ns >= at_ns; index--) {
        const struct sched_slice *slice = &cpu->slices.items[index - 1];
        if (is_target(model, slice->thread))
            return (struct owner){slice->thread, sub_or_zero(slice[1].start_ns, 1)};
    }
    return (struct owner){THREAD_NONE, at_ns};
}

/* Where no switch says who had the CPU: the one target that may have, if there is just one. */
static thread_id only_candidate(const struct model *model, uint16_t cpu, uint64_t at_ns)
{
    thread_id found = THREAD_NONE;
    for (thread_id id = 0; id < model->threads.count; id++) {
        const struct thread *thread = &model->threads.items[id];
        if (!thread->is_target || (thread->died && at_ns > thread->end_ns))
            continue;
        const struct interval *interval = thread_interval_at(thread, at_ns);
        const bool may_run = interval ? interval->state == THREAD_UNKNOWN ||
                                            (interval->state == THREAD_RUNNING &&
                                             (interval->cpu == cpu || interval->cpu == CPU_UNKNOWN))
                                      : thread->start_ns <= max_u64(at_ns, model->start_ns);
        if (may_run && found != THREAD_NONE)
            return THREAD_NONE;
        if (may_run)
            found = id;
    }
    return found;
}

bool predates_model(const struct model *model, uint64_t at_ns)
{
    return at_ns && at_ns + SWITCH_SLACK_NS < model->start_ns;
}

const struct process *owner_process(const struct model *model, struct owner owner, uint64_t ip)
{
    if (owner.thread != THREAD_NONE) {
        const size_t index = model->threads.items[owner.thread].process;
        return index < model->processes.count ? &model->processes.items[index] : NULL;
    }
    if (!predates_model(model, owner.time_ns))
        return NULL;
    vec_foreach(process, &model->processes)
        if (is_kernel_address(ip) ? process->mappings.count > 0
                                  : process_mapping_at(process, ip, model->start_ns) != NULL)
            return process;
    return NULL;
}

struct owner owner_at(const struct model *model, uint16_t cpu_number, uint64_t at_ns)
{
    if (predates_model(model, at_ns))
        return (struct owner){THREAD_NONE, at_ns};
    if (cpu_number >= model->cpus.count || !model->cpus.items[cpu_number].slices.count)
        return (struct owner){only_candidate(model, cpu_number, at_ns), at_ns};
    const struct cpu *cpu = &model->cpus.items[cpu_number];
    const size_t index = sched_slice_index_at(cpu, at_ns);
    const struct sched_slice *slice = &cpu->slices.items[index];
    const struct owner in_slice = {slice->thread, max_u64(at_ns, slice->start_ns)};
    const bool known = slice->thread != THREAD_NONE;

    if (is_target(model, slice->thread)) {
        const uint64_t end_ns = sched_slice_end_ns(model, cpu, slice);
        if (at_ns >= end_ns || !is_leaving(&model->threads.items[slice->thread], at_ns, end_ns))
            return in_slice;
        const struct owner next = next_target(model, cpu, index, at_ns, CLOCK_SLACK_NS);
        return next.thread == THREAD_NONE ? in_slice : next;
    }
    /* A child that inherited the event is traced without being a target. */
    const bool may_be_traced = known && slice->thread != THREAD_IDLE_TASK &&
                               !model->threads.items[slice->thread].is_kernel_thread;
    const uint64_t slack_ns = may_be_traced ? CLOCK_SLACK_NS : SWITCH_SLACK_NS;
    struct owner near = next_target(model, cpu, index, at_ns, slack_ns);
    if (near.thread == THREAD_NONE)
        near = previous_target(model, cpu, index, at_ns, slack_ns);
    if (near.thread != THREAD_NONE)
        return near;
    return known ? in_slice : (struct owner){only_candidate(model, cpu_number, at_ns), at_ns};
}

struct owner owner_in_kernel(const struct model *model, uint16_t cpu, uint64_t at_ns)
{
    const struct sched_slice *slice = model_slice_at(model, cpu, at_ns);
    if (slice && slice->thread != THREAD_NONE && !predates_model(model, at_ns))
        return (struct owner){slice->thread, at_ns};
    return owner_at(model, cpu, at_ns);
}

/* Where only targets' switches are stamped, each lies in a slice whose thread is unknown. */
static bool is_still_switching(const struct model *model, const struct cpu *cpu,
                               const struct sched_slice *slice, uint64_t at_ns)
{
    const uint64_t age_ns = sub_or_zero(at_ns, slice->start_ns);
    return slice != cpu->slices.items && age_ns < SWITCH_SLACK_NS &&
           (slice->thread == THREAD_NONE ||
            age_ns < sub_or_zero(sched_slice_end_ns(model, cpu, slice), at_ns));
}

static thread_id thread_before(const struct cpu *cpu, size_t index)
{
    const struct sched_slice *slice = &cpu->slices.items[index - 1];
    const bool is_switch =
        slice->thread == THREAD_NONE && slice[1].start_ns - slice->start_ns < SWITCH_SLACK_NS;
    return is_switch && index > 1 ? slice[-1].thread : slice->thread;
}

struct handover owner_handover(const struct model *model, uint16_t cpu_number, uint64_t since_ns,
                               bool joined_midway, uint64_t at_ns)
{
    struct handover handover = {{THREAD_NONE, at_ns}, THREAD_NONE};
    if (cpu_number >= model->cpus.count || !model->cpus.items[cpu_number].slices.count ||
        predates_model(model, at_ns))
        return handover;
    const struct cpu *cpu = &model->cpus.items[cpu_number];
    size_t index = sched_slice_index_at(cpu, at_ns);
    const struct sched_slice *slice = &cpu->slices.items[index];
    if (slice->start_ns <= since_ns) {
        if (joined_midway && is_still_switching(model, cpu, slice, at_ns))
            handover.previous = thread_before(cpu, index);
        else if (++index == cpu->slices.count) /* PT's time lags: the next stamp is this switch's */
            return handover;
    }
    slice = &cpu->slices.items[index];
    at_ns = max_u64(at_ns, slice->start_ns);
    handover.next = slice->thread != THREAD_NONE
                        ? (struct owner){slice->thread, at_ns}
                        : next_target(model, cpu, index, at_ns, SWITCH_SLACK_NS);
    return handover;
}
