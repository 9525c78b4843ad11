/* Applies struct model_facts: above all, withdraws the states that a file cannot vouch for. */
#include "model/build_state.h"

void model_builder_set_facts(struct model_builder *builder, const struct model_facts *facts)
{
    builder->facts = *facts;
}

/* Without switches, a fork or a wake-up would leave the thread runnable for ever. */
static void forget_all_states(struct model_builder *builder, struct track *track)
{
    const uint64_t seen_ns = track->seen_ns;
    track->cpu = CPU_UNKNOWN;
    timeline_restart(builder, track, track->thread.start_ns, THREAD_UNKNOWN,
                     track->born ? 0 : INTERVAL_OPEN_START);
    track->seen_ns = seen_ns;
}

/* Nor is it then known who had a CPU. */
void facts_apply_to_cpus(struct model_builder *builder)
{
    if (!builder->facts.may_lack_switches || builder->has_switches)
        return;
    vec_foreach(state, &builder->cpus)
        vec_foreach(slice, &state->cpu.slices)
            slice->thread = THREAD_NONE;
}

static bool omits_a_cpu(const struct model_builder *builder)
{
    vec_foreach(state, &builder->cpus)
        if (!state->cpu.slices.count)
            return true;
    return false;
}

bool facts_leave_switches_out(const struct model_builder *builder)
{
    return builder->facts.has_per_task_switches ||
           (builder->facts.may_lack_switches && omits_a_cpu(builder));
}

static bool goes_idle(const struct cpu *cpu, uint64_t start_ns, uint64_t end_ns)
{
    for (size_t i = vec_count_up_to(&cpu->slices, start_ns, start_ns);
         i < cpu->slices.count && cpu->slices.items[i].start_ns < end_ns; i++)
        if (cpu->slices.items[i].thread == THREAD_IDLE_TASK)
            return true;
    return false;
}

/*
 * The end of a wait shows only on a CPU whose switches were recorded. If there are other CPUs, a
 * thread whose own went idle has moved to one of them. A child that was never queued and never ran
 * was not traced, as with `perf record --no-inherit`.
 */
static void forget_unwatched_waits(const struct model_builder *builder, struct thread *thread)
{
    const bool is_partial = omits_a_cpu(builder);
    if (!is_partial && thread->intervals.count > 1)
        return;
    vec_foreach(interval, &thread->intervals) {
        if (interval->state != THREAD_RUNNABLE)
            continue;
        const struct cpu_track *state = builder_cpu(builder, interval->cpu);
        const uint64_t end_ns = interval == vec_last(&thread->intervals) && !thread->died
                                    ? builder->now_ns
                                    : interval_end_ns(thread, interval);
        if (state ? !state->cpu.slices.count ||
                        (is_partial && goes_idle(&state->cpu, interval->start_ns, end_ns))
                  : thread->intervals.count == 1 || (is_partial && builder->has_full_switches)) {
            interval->state = THREAD_UNKNOWN;
            interval->flags &= INTERVAL_OPEN_START;
        }
    }
}

void facts_apply_to_track(struct model_builder *builder, struct track *track)
{
    const struct model_facts *facts = &builder->facts;
    if (!facts->may_lack_switches || track_is_idle(track))
        return;
    if (!builder->has_switches && !track->thread.died) {
        forget_all_states(builder, track);
        return;
    }
    /* An exiting thread can still sleep, so only the end of the file shows its last switch. */
    if (track->exiting && facts->lacks_switch_states && state_is_blocked(track->state))
        timeline_end_thread(builder, track, vec_last(&track->thread.intervals)->start_ns);
    else if (track->exiting && facts->has_per_task_switches)
        timeline_end_thread(builder, track, track->seen_ns);
    else if (facts->has_per_task_switches && !track->thread.died)
        timeline_forget(builder, track, track->seen_ns, 0);
    forget_unwatched_waits(builder, &track->thread);
}

static void narrow_targets(const struct model_facts *facts, struct model *model)
{
    bool *is_wanted = xcalloc(model->processes.count, sizeof(*is_wanted));
    vec_foreach(thread, &model->threads)
        for (size_t i = 0; thread->is_target && i < facts->target_id_count; i++)
            if (thread->pid == facts->target_ids[i] || thread->tid == facts->target_ids[i])
                is_wanted[thread->process] = true;
    vec_foreach(thread, &model->threads)
        thread->is_target &= is_wanted[thread->process];
    free(is_wanted);
}

void facts_apply_to_model(const struct model_facts *facts, struct model *model)
{
    model->sample_period_ns = facts->sample_period_ns;
    model->is_cut_off = facts->is_cut_off;
    model->lacks_wake_context = facts->lacks_wake_context;
    model->lacks_times = facts->lacks_times;
    model->counts.switches = sub_or_zero(model->counts.switches, facts->implied_switches);
    model->counts.kernel_events = sub_or_zero(model->counts.kernel_events, facts->implied_switches);
    if (facts->has_sample_count)
        model->counts.samples = facts->sample_count;
    if (facts->target_id_count)
        narrow_targets(facts, model);
}
