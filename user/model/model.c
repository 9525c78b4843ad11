#include "model/model.h"

void model_drop_events(struct model *model)
{
    vec_foreach(thread, &model->threads) {
        vec_fini(&thread->intervals);
        vec_fini(&thread->syscalls);
        vec_fini(&thread->samples);
        vec_fini(&thread->probes);
        vec_fini(&thread->loose_calls);
        vec_fini(&thread->throttles);
        vec_fini(&thread->affinities);
        vec_fini(&thread->files);
        vec_fini(&thread->faults);
        vec_fini(&thread->stops);
        vec_fini(&thread->limits);
        vec_fini(&thread->works);
        vec_fini(&thread->transfers);
        vec_fini(&thread->requests);
    }
    vec_foreach(process, &model->processes) {
        vec_fini(&process->mappings);
        vec_fini(&process->titles);
    }
    vec_foreach(cpu, &model->cpus) {
        vec_fini(&cpu->slices);
        vec_fini(&cpu->interrupts);
        vec_fini(&cpu->steals);
    }
    vec_foreach(disk, &model->disks)
        vec_fini(&disk->requests);
}

void model_free(struct model *model)
{
    if (!model)
        return;
    model_drop_events(model);
    vec_fini(&model->threads);
    vec_fini(&model->processes);
    vec_fini(&model->cpus);
    vec_fini(&model->disks);
    vec_fini(&model->gaps);
    vec_fini(&model->triggers);
    vec_fini(&model->unpaired);
    vec_fini(&model->tid_uses);
    vec_fini(&model->wall_clock);
    string_pool_fini(&model->strings);
    free(model);
}

const struct interval *thread_interval_at(const struct thread *thread, uint64_t at_ns)
{
    const size_t begun = vec_count_up_to(&thread->intervals, start_ns, at_ns);
    return begun && at_ns < thread->end_ns ? &thread->intervals.items[begun - 1] : NULL;
}

const struct syscall *thread_syscall_at(const struct thread *thread, uint64_t at_ns)
{
    const size_t begun = vec_count_up_to(&thread->syscalls, start_ns, at_ns);
    const struct syscall *call = begun ? &thread->syscalls.items[begun - 1] : NULL;
    return call && at_ns < call->end_ns ? call : NULL;
}

const struct sched_slice *model_slice_at(const struct model *model, uint16_t cpu, uint64_t at_ns)
{
    if (cpu >= model->cpus.count || at_ns >= model->end_ns)
        return NULL;
    const struct cpu *wanted = &model->cpus.items[cpu];
    const size_t begun = vec_count_up_to(&wanted->slices, start_ns, at_ns);
    return begun ? &wanted->slices.items[begun - 1] : NULL;
}

const struct mapping *process_mapping_at(const struct process *process, uint64_t address,
                                         uint64_t at_ns)
{
    return address_space_at(&process->mappings, address, at_ns);
}

thread_id model_find_thread(const struct model *model, uint32_t tid, uint64_t at_ns)
{
    const size_t first = tid ? vec_count_up_to(&model->tid_uses, tid, tid - 1) : 0;
    const size_t end = vec_count_up_to(&model->tid_uses, tid, tid);
    if (first == end)
        return THREAD_NONE;
    const struct tid_use *uses = &model->tid_uses.items[first];
    const size_t begun = count_keys_up_to(uses, end - first, sizeof(*uses),
                                          offsetof(struct tid_use, start_ns), at_ns);
    if (!begun)
        return uses[0].thread;
    const thread_id before = uses[begun - 1].thread;
    const uint64_t since_ns = sub_or_zero(at_ns, model->threads.items[before].end_ns);
    const bool next_is_nearer = first + begun < end && uses[begun].start_ns - at_ns < since_ns;
    return next_is_nearer ? uses[begun].thread : before;
}

bool model_has_target(const struct model *model, uint32_t id)
{
    vec_foreach(thread, &model->threads)
        if (thread->is_target && (thread->pid == id || thread->tid == id))
            return true;
    return false;
}
