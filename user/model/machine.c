/* The machine that was recorded: its names, its wall clock and its services. */
#include "model/build_state.h"

#include <string.h>

static const char *keep(struct model_builder *builder, const char *text)
{
    return text && *text ? string_pool_add(&builder->model->strings, text, strlen(text)) : NULL;
}

void model_builder_name_machine(struct model_builder *builder, const char *host, const char *kernel)
{
    builder->model->host = keep(builder, host);
    builder->model->kernel = keep(builder, kernel);
}

void machine_wall_clock(struct model_builder *builder, const struct event *event)
{
    wall_clock_add(&builder->model->wall_clock,
                   (struct wall_setting){builder->event_ns, event->wall_clock.offset_ns,
                                         event->wall_clock.utc_offset_s,
                                         event->wall_clock.has_zone != 0});
}

void machine_service(struct model_builder *builder, const struct event *event)
{
    if (event->tid) {
        const uint32_t process = identity_process(builder, event->tid);
        builder->processes.items[process].cgroup = event->service.cgroup;
    }
    if (!event->text || !event->service.cgroup || event->service.part >= SERVICE_PARTS)
        return;
    struct service *service = map_get_pointer(&builder->services, event->service.cgroup);
    if (!service) {
        service = arena_alloc(&builder->model->strings.arena, sizeof(*service));
        map_set_pointer(&builder->services, event->service.cgroup, service);
    }
    service->parts[event->service.part] = keep(builder, event->text);
}

static const char *name_of(const struct service *service)
{
    return service ? service->parts[SERVICE_NAME] : NULL;
}

/* The one service that all targets share goes without saying. */
void machine_finish(struct model_builder *builder)
{
    struct model *model = builder->model;
    const struct thread *first_target = NULL;
    bool has_several = false;
    for (size_t i = 0; i < model->threads.count; i++) {
        struct thread *thread = &model->threads.items[i];
        const uint32_t own = builder->tracks.items[i]->cgroup;
        const struct service *service = map_get_pointer(
            &builder->services, own ? own : builder->processes.items[thread->process].cgroup);
        thread->service = name_of(service) ? service : NULL;
        if (thread->is_target && !first_target)
            first_target = thread;
        has_several |= thread->is_target && name_of(service) != name_of(first_target->service);
        model->has_services |= thread->service != NULL;
    }
    const char *implied = first_target && !has_several ? name_of(first_target->service) : NULL;
    vec_foreach(thread, &model->threads)
        thread->shows_service = thread->service && name_of(thread->service) != implied;
}
