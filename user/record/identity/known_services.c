#include "record/identity/known_services.h"

#include "trace/clock.h"

#define PAUSE_FACTOR 10

static struct known_service *find(const struct known_services *known, uint32_t key)
{
    const uint64_t index = map_get(&known->by_key, key);
    return index ? &known->list.items[index - 1] : NULL;
}

void known_services_see(struct known_services *known, struct wanted_cgroup cgroup)
{
    struct known_service *service = find(known, cgroup.key);
    if (service) {
        service->seen_ns = max_u64(service->seen_ns, cgroup.time_ns);
        return;
    }
    *vec_add(&known->list) = (struct known_service){
        .key = cgroup.key, .first_seen_ns = cgroup.time_ns, .seen_ns = cgroup.time_ns};
    map_set(&known->by_key, cgroup.key, known->list.count);
    if (!known->next)
        known->next = cgroup_lookup_new();
    if (cgroup.path)
        cgroup.path = arena_printf(&known->next->arena, "%s", cgroup.path);
    *vec_add(&known->next->wanted) = cgroup;
}

void known_services_look_up(struct known_services *known, struct lookup_queue *queue,
                            bool is_urgent)
{
    if (!known->next || (!is_urgent && clock_now_ns() < known->paused_until_ns))
        return;
    lookup_queue_add(queue, &known->next->lookup);
    known->next = NULL;
}

static void write_service(const struct known_service *service, struct capture_writer *capture)
{
    for (size_t part = 0; part < SERVICE_PARTS; part++)
        if (service->parts[part])
            capture_add_event(capture, &(struct event){.time_ns = service->first_seen_ns,
                                                       .cpu = CPU_UNKNOWN,
                                                       .kind = EVENT_SERVICE,
                                                       .text = service->parts[part],
                                                       .service = {service->key, (uint8_t)part}});
}

static void free_parts(struct known_service *service)
{
    for (size_t part = 0; part < SERVICE_PARTS; part++)
        free(service->parts[part]);
}

void known_services_take(struct known_services *known, const struct cgroup_lookup *done,
                         struct capture_writer *capture)
{
    known->paused_until_ns = clock_now_ns() + PAUSE_FACTOR * done->cpu_ns;
    vec_foreach(wanted, &done->wanted) {
        struct known_service *service = find(known, wanted->key);
        if (!service)
            continue;
        free_parts(service);
        for (size_t part = 0; part < SERVICE_PARTS; part++) {
            const char *text = wanted->service.parts[part];
            service->parts[part] = text ? xstrdup(text) : NULL;
        }
        write_service(service, capture);
    }
}

void known_services_write_since(const struct known_services *known, uint64_t since_ns,
                                struct capture_writer *capture)
{
    vec_foreach(service, &known->list)
        if (service->seen_ns >= since_ns)
            write_service(service, capture);
}

void known_services_forget_before(struct known_services *known, uint64_t before_ns)
{
    for (size_t i = known->list.count; i--;) {
        struct known_service *service = &known->list.items[i];
        if (service->seen_ns >= before_ns)
            continue;
        const uint32_t key = service->key;
        free_parts(service);
        *service = known->list.items[--known->list.count];
        map_set(&known->by_key, service->key, i + 1);
        map_set(&known->by_key, key, 0);
    }
}

void known_services_fini(struct known_services *known)
{
    vec_foreach(service, &known->list)
        free_parts(service);
    if (known->next)
        known->next->lookup.free(&known->next->lookup);
    vec_fini(&known->list);
    map_fini(&known->by_key);
}
