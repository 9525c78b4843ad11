/* The cgroups that a recording has met, and the services that they stand for. */
#pragma once

#include "base/map.h"
#include "capture/writer.h"
#include "record/identity/cgroup_lookup.h"

struct known_service {
    uint32_t key;
    uint64_t first_seen_ns;
    uint64_t seen_ns;
    char *parts[SERVICE_PARTS]; /* NULL until they are found */
};

/* Zero-initialised is empty. */
struct known_services {
    VEC(struct known_service) list;
    struct map by_key;          /* index + 1 */
    struct cgroup_lookup *next; /* gathers the new ones; or NULL */
    uint64_t paused_until_ns;
};

void known_services_fini(struct known_services *known);
/* A task was in that cgroup. The path is borrowed. */
void known_services_see(struct known_services *known, struct wanted_cgroup cgroup);
/* Has the new ones looked up: at once if `is_urgent`, else in a tenth of a CPU's time at most. */
void known_services_look_up(struct known_services *known, struct lookup_queue *queue,
                            bool is_urgent);
void known_services_take(struct known_services *known, const struct cgroup_lookup *done,
                         struct capture_writer *capture);
void known_services_write_since(const struct known_services *known, uint64_t since_ns,
                                struct capture_writer *capture);
void known_services_forget_before(struct known_services *known, uint64_t before_ns);
