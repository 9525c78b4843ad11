/* Finds the services that cgroups stand for. */
#pragma once

#include "base/vec.h"
#include "record/identity/lookup_queue.h"
#include "trace/service.h"

struct wanted_cgroup {
    uint32_t key;
    uint32_t tid;           /* of a task that was in it; or 0 */
    uint64_t time_ns;       /* when it first was seen */
    const char *path;       /* if NULL, `key` is one of bpf/abi/cgroup_keys.h */
    struct service service; /* the result; it has no name if the cgroup was not found */
};

struct cgroup_lookup {
    struct lookup lookup;
    VEC(struct wanted_cgroup) wanted;
    struct arena arena; /* has the texts */
    uint64_t cpu_ns;    /* that it took */
};

struct cgroup_lookup *cgroup_lookup_new(void);
/* NULL if the lookup is of another kind. */
struct cgroup_lookup *as_cgroup_lookup(struct lookup *lookup);

/* The path that BPF would choose, for the caller to free; NULL for a root, or if it has gone. */
char *service_cgroup_of_process(uint32_t pid);
/* The same from the text of /proc/PID/cgroup. */
char *service_cgroup_in(const char *text);
