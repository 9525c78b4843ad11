/* Which unit, container and pod a cgroup's path stands for. */
#pragma once

#include "base/alloc.h"
#include "trace/service.h"

/* Its texts are in `arena`. The root cgroup is no service. */
struct service service_of_cgroup(const char *root, const char *path, struct arena *arena);

/* Each takes one name of a path, and gives NULL unless that cgroup is such a thing. */
const char *unit_of_cgroup_name(const char *name);
const char *container_id_of_cgroup_name(const char *name, struct arena *arena);
const char *lxc_container_of_cgroup_name(const char *parent_name, const char *name);
