/* The requests that each disk completed, and whose they were. */
#include "model/build_state.h"

#include <string.h>

/* Takes the next name that ends with a slash from `*text`. NULL if it is empty or missing. */
static const char *take_name(struct model_builder *builder, const char **text)
{
    const char *name = *text, *slash = strchr(name, '/');
    if (!slash)
        return NULL;
    *text = slash + 1;
    return slash > name ? string_pool_add(&builder->model->strings, name, (size_t)(slash - name))
                        : NULL;
}

static uint32_t find_disk(struct model_builder *builder, const char *text, uint32_t device)
{
    struct model *model = builder->model;
    const char *name = string_pool_add(&model->strings, text, strlen(text));
    if (!map_get(&builder->disk_by_name, (uintptr_t)name)) {
        *vec_add(&model->disks) = (struct disk){.name = name, .device = device};
        map_set(&builder->disk_by_name, (uintptr_t)name, model->disks.count);
    }
    return (uint32_t)map_get(&builder->disk_by_name, (uintptr_t)name) - 1;
}

/* A flight recorder may no longer hold the name of a dirtier, which is then no help. */
static thread_id find_owner(struct model_builder *builder, const struct event *event)
{
    if (event->disk.dirtier_tid) {
        const struct track *dirtier = identity_latest(builder, event->disk.dirtier_tid);
        if (*dirtier->thread.name)
            return dirtier->id;
    }
    return event->tid ? identity_latest(builder, event->tid)->id : THREAD_NONE;
}

void disks_add_request(struct model_builder *builder, const struct event *event)
{
    if (builder->in_scene || !event->text)
        return;
    const uint64_t age_ns = min_u64(event->disk.age_ns, builder->now_ns);
    struct disk_request request = {
        .submitted_ns = builder->now_ns - age_ns,
        .issued_ns = builder->now_ns - sub_or_zero(age_ns, event->disk.queue_ns),
        .end_ns = builder->now_ns,
        .owner = find_owner(builder, event),
        .size_bytes = event->disk.flags & DISK_NO_DATA ? 0 : event->disk.size_bytes,
        .weight = (uint16_t)max_u64(event->disk.weight, 1),
        .cpu = event->cpu,
        .flags = event->disk.flags,
    };
    const char *text = event->text;
    if (request.flags & DISK_BY_KERNEL) {
        request.cgroup = take_name(builder, &text);
        request.file = take_name(builder, &text);
    }
    request.disk = find_disk(builder, text, event->disk.device);
    *vec_add(&builder->model->disks.items[request.disk].requests) = request;
}
