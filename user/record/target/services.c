#include "record/target/services.h"

#include "record/target/containers.h"

#include <string.h>

#define SHORT_ID_DIGITS 12
#define LXC_PREFIX "lxc.payload."
#define USER_MANAGER_PREFIX "user@"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) > strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* systemd puts "_" before a name that could be taken for a controller's file. */
const char *unit_of_cgroup_name(const char *name)
{
    static const char *const types[] = {".service", ".scope", ".slice",
                                        ".socket",  ".mount", ".swap"};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (ends_with(name, types[i]))
            return name + (*name == '_');
    return NULL;
}

/* ID, RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. conmon watches a container from outside. */
const char *container_id_of_cgroup_name(const char *name, struct arena *arena)
{
    const size_t length = strlen(name) - (ends_with(name, ".scope") ? strlen(".scope") : 0);
    if (length < CONTAINER_ID_DIGITS || strstr(name, "conmon-"))
        return NULL;
    const char *id = name + length - CONTAINER_ID_DIGITS;
    if (strspn(id, "0123456789abcdef") != CONTAINER_ID_DIGITS ||
        (id != name && id[-1] != '-' && id[-1] != ':'))
        return NULL;
    return arena_text(arena, id, CONTAINER_ID_DIGITS);
}

const char *lxc_container_of_cgroup_name(const char *parent_name, const char *name)
{
    if (starts_with(name, LXC_PREFIX))
        return name + strlen(LXC_PREFIX);
    return strcmp(parent_name, "lxc") == 0 ? name : NULL;
}

/* `owner_uid` tells a user's own unit from the system's of that name. */
static const char *name_of(const struct service *service, uint32_t owner_uid, struct arena *arena)
{
    const char *const *parts = service->parts;
    if (parts[SERVICE_POD] && parts[SERVICE_CONTAINER])
        return arena_printf(arena, "%s/%s", parts[SERVICE_POD], parts[SERVICE_CONTAINER]);
    if (parts[SERVICE_POD] || parts[SERVICE_CONTAINER])
        return parts[SERVICE_POD] ? parts[SERVICE_POD] : parts[SERVICE_CONTAINER];
    if (parts[SERVICE_CONTAINER_ID])
        return arena_text(arena, parts[SERVICE_CONTAINER_ID], SHORT_ID_DIGITS);
    if (!parts[SERVICE_UNIT])
        return parts[SERVICE_CGROUP];
    if (owner_uid == NO_OWNER || starts_with(parts[SERVICE_UNIT], USER_MANAGER_PREFIX))
        return parts[SERVICE_UNIT];
    return arena_printf(arena, USER_MANAGER_PREFIX "%u/%s", owner_uid, parts[SERVICE_UNIT]);
}

/* The innermost container counts, and the innermost unit that is not within a container. */
struct service service_of_cgroup(const char *root, const char *path, struct arena *arena)
{
    if (!path[strspn(path, "/")])
        return (struct service){0};
    struct service service = {.parts[SERVICE_CGROUP] = arena_printf(arena, "%s", path)};
    const char **parts = service.parts;
    uint32_t owner_uid = NO_OWNER;
    const char *parent = "";
    char *rest = NULL;
    for (const char *name = strtok_r(arena_printf(arena, "%s", path), "/", &rest); name;
         parent = name, name = strtok_r(NULL, "/", &rest)) {
        const bool is_inside = parts[SERVICE_CONTAINER_ID] || parts[SERVICE_CONTAINER];
        const char *unit = is_inside ? NULL : unit_of_cgroup_name(name);
        if (unit && !ends_with(unit, ".slice"))
            parts[SERVICE_UNIT] = unit;
        if (unit && starts_with(unit, USER_MANAGER_PREFIX))
            owner_uid = (uint32_t)strtoul(unit + strlen(USER_MANAGER_PREFIX), NULL, 10);
        const char *id = container_id_of_cgroup_name(name, arena);
        const char *lxc = lxc_container_of_cgroup_name(parent, name);
        if (id || lxc) {
            parts[SERVICE_CONTAINER_ID] = id;
            parts[SERVICE_CONTAINER] = lxc;
        }
    }
    if (parts[SERVICE_CONTAINER_ID]) {
        const struct container_names names =
            container_names_read(root, parts[SERVICE_CONTAINER_ID], owner_uid, arena);
        parts[SERVICE_CONTAINER] = names.container;
        parts[SERVICE_POD] = names.pod;
    }
    parts[SERVICE_NAME] = name_of(&service, owner_uid, arena);
    return service;
}
