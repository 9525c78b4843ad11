#include "record/kernel/sample_filter.h"

#include "record/kernel/loader.h"
#include "record/kernel/skeletons.h"
#include "record/perf/reach.h"

#include <sys/mman.h>

/* The programs' two rings are not read here. */
#define UNUSED_RING_BYTES 4096

struct sample_filter {
    struct source source;
    const struct source_context *context;
    struct uprobe_bpf *skeleton;
    volatile uint8_t *marks;
};

static struct sample_filter *filter_of(struct source *source)
{
    return CONTAINER_OF(source, struct sample_filter, source);
}

/* BPF marks a child at its fork, unless that came before its parent was marked. */
static void mark_target(void *context, uint32_t pid, uint32_t parent_pid, uint64_t time_ns)
{
    (void)parent_pid;
    (void)time_ns;
    const struct sample_filter *filter = context;
    filter->marks[pid % PID_LIMIT] = MARK_TARGET;
}

static int filter_start(struct source *source, struct error *error)
{
    (void)source;
    (void)error;
    return 0;
}

static void filter_rest(struct source *source)
{
    (void)source;
}

static void filter_retarget(struct source *source, const struct target_change *change)
{
    (void)change;
    const struct sample_filter *filter = filter_of(source);
    filter->skeleton->bss->probed_cgroup_id = filter->context->target->cgroup.id;
}

static void filter_free(struct source *source)
{
    struct sample_filter *filter = filter_of(source);
    code_tracker_unlisten(filter->context->code, filter);
    munmap((void *)filter->marks, PID_LIMIT);
    uprobe_bpf__destroy(filter->skeleton);
    free(filter);
}

static bool load(struct uprobe_bpf *skeleton, const struct target *target)
{
    skeleton->rodata->probed_scope =
        (struct probed_scope){target->scope, target->cgroup.hierarchy_id};
    skeleton->bss->probed_cgroup_id = target->cgroup.id;
    bpf_map__set_autocreate(skeleton->maps.probed_news, true);
    bpf_map__set_max_entries(skeleton->maps.probed_news, UNUSED_RING_BYTES);
    bpf_program__set_autoload(skeleton->progs.on_probed_fork, true);
    bpf_program__set_autoload(skeleton->progs.filter_sample, true);
    return uprobe_bpf__load(skeleton) == 0 &&
           (skeleton->links.on_probed_fork = bpf_program__attach(skeleton->progs.on_probed_fork));
}

struct source *sample_filter_new(struct source_context *context)
{
    static const struct source_ops ops = {.start = filter_start,
                                          .drain = filter_rest,
                                          .stop = filter_rest,
                                          .finish = filter_rest,
                                          .free = filter_free,
                                          .retarget = filter_retarget};
    if (perf_reach_of(context->target) != REACH_THREADS || !perf_may_span_machine())
        return NULL;
    struct uprobe_bpf *skeleton = NULL;
    volatile uint8_t *marks = NULL;
    struct error unused;
    if (bpf_open_uprobe_skeleton(&skeleton, "the filter", UNUSED_RING_BYTES, &unused) ||
        !load(skeleton, context->target) || !(marks = bpf_map_probed_marks(skeleton))) {
        uprobe_bpf__destroy(skeleton);
        return NULL;
    }
    struct sample_filter *filter = xmalloc(sizeof(*filter));
    *filter = (struct sample_filter){
        .source.ops = &ops, .context = context, .skeleton = skeleton, .marks = marks};
    vec_foreach(pid, &context->target->pids) /* listeners do not hear of a launched command */
        mark_target(filter, *pid, 0, 0);
    code_tracker_listen(context->code,
                        (struct target_listener){.on_process = mark_target, .context = filter});
    context->has_sample_filter = true;
    context->sample_filter_fd = bpf_program__fd(skeleton->progs.filter_sample);
    return &filter->source;
}
