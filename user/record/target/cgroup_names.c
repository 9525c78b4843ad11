#include "record/target/cgroup_names.h"

#include "base/string_pool.h"
#include "base/text.h"
#include "record/target/cgroup_tree.h"
#include "record/target/services.h"
#include "symbols/search/name_match.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define LEAST_ID_DIGITS 3
#define SHOWN_MATCHES 4
#define SHOWN_COLUMNS 140

/* Only the matches of the best kind count. */
enum match_kind {
    MATCH_NONE,
    MATCH_ID_START,
    MATCH_NAME,
    MATCH_DIRECTORY,
};

struct cgroup_match {
    struct found_cgroup cgroup;
    const char *label; /* for a message */
};

struct cgroup_search {
    const char *root;
    const char *wanted;
    const char *wanted_directory; /* NULL unless it is the absolute path of something */
    enum match_kind best;
    VEC(struct cgroup_match) matches;
    struct map seen_paths; /* in `strings`; the first hierarchy that has a path stands for it */
    struct string_pool strings;
    struct near_names near;
};

static const char *keep(struct cgroup_search *search, const char *text)
{
    return string_pool_add(&search->strings, text, strlen(text));
}

static void add_match(struct cgroup_search *search, enum match_kind kind,
                      struct found_cgroup cgroup, const char *label)
{
    if (kind < search->best)
        return;
    if (kind > search->best)
        search->matches.count = 0;
    search->best = kind;
    cgroup.directory = keep(search, cgroup.directory);
    cgroup.path = keep(search, cgroup.path);
    vec_foreach(known, &search->matches)
        if (known->cgroup.path == cgroup.path)
            return;
    *vec_add(&search->matches) = (struct cgroup_match){cgroup, keep(search, label)};
}

/* `name` may be NULL. */
static bool is_wanted(struct cgroup_search *search, const char *name)
{
    if (name)
        near_names_offer_as_is(&search->near, name);
    return name && strcmp(name, search->wanted) == 0;
}

static bool is_wanted_unit(struct cgroup_search *search, const char *unit)
{
    const size_t length = strlen(search->wanted);
    return is_wanted(search, unit) ||
           (strncmp(unit, search->wanted, length) == 0 && strcmp(unit + length, ".service") == 0);
}

static const char *without_last_name(const char *path, struct arena *arena)
{
    return arena_text(arena, path, (size_t)(strrchr(path, '/') - path));
}

/* The kubelet makes a cgroup for each pod, and the runtime one for each container below that. */
static void try_pod(struct cgroup_search *search, const struct found_cgroup *container,
                    const char *pod, struct arena *arena)
{
    struct found_cgroup parent = *container;
    parent.directory = without_last_name(container->directory, arena);
    parent.path = without_last_name(container->path, arena);
    const char *name = strrchr(parent.path, '/');
    struct stat status;
    if (!name || !strstr(name, "pod") ||
        !(is_wanted(search, pod) || strcmp(strchr(pod, '/') + 1, search->wanted) == 0) ||
        stat(parent.directory, &status) != 0)
        return;
    parent.id = status.st_ino;
    add_match(search, MATCH_NAME, parent, pod);
}

static void try_service(struct cgroup_search *search, const struct found_cgroup *cgroup,
                        const char *name, struct arena *arena)
{
    const char *unit = unit_of_cgroup_name(name);
    const char *id = container_id_of_cgroup_name(name, arena);
    const char *parent = strrchr(without_last_name(cgroup->path, arena), '/');
    const bool is_container = id || lxc_container_of_cgroup_name(parent ? parent + 1 : "", name);
    if (unit && is_wanted_unit(search, unit))
        add_match(search, MATCH_NAME, *cgroup, cgroup->path);
    if (!is_container && !(unit && strstr(cgroup->path, "/user@")))
        return;

    const struct service service = service_of_cgroup(search->root, cgroup->path, arena);
    const char *const *parts = service.parts;
    const char *label =
        id ? arena_printf(arena, "%s (%.12s)", parts[SERVICE_NAME], id) : cgroup->path;
    if (is_container &&
        (is_wanted(search, parts[SERVICE_NAME]) || is_wanted(search, parts[SERVICE_CONTAINER])))
        add_match(search, MATCH_NAME, *cgroup, label);
    if (!is_container && strcmp(parts[SERVICE_NAME], search->wanted) == 0 && parts[SERVICE_UNIT] &&
        strcmp(parts[SERVICE_UNIT], unit) == 0)
        add_match(search, MATCH_NAME, *cgroup, label);
    if (id && strlen(search->wanted) >= LEAST_ID_DIGITS &&
        strncmp(id, search->wanted, strlen(search->wanted)) == 0)
        add_match(search, MATCH_ID_START, *cgroup, label);
    if (id && parts[SERVICE_POD])
        try_pod(search, cgroup, parts[SERVICE_POD], arena);
}

static void visit(void *context, const struct found_cgroup *cgroup)
{
    struct cgroup_search *search = context;
    if (search->wanted_directory && strcmp(cgroup->directory, search->wanted_directory) == 0)
        add_match(search, MATCH_DIRECTORY, *cgroup, cgroup->directory);
    if (strncmp(search->wanted, cgroup->hierarchy->directory,
                strlen(cgroup->hierarchy->directory)) == 0)
        near_names_offer_as_is(&search->near, cgroup->directory);

    const uint64_t key = (uintptr_t)keep(search, cgroup->path);
    if (map_get(&search->seen_paths, key))
        return;
    map_set(&search->seen_paths, key, true);
    const char *name = strrchr(cgroup->path, '/') + 1;
    if (strchr(search->wanted, '/') || !unit_of_cgroup_name(name))
        near_names_offer_as_is(&search->near, cgroup->path);
    if (strcmp(cgroup->path + (*search->wanted != '/'), search->wanted) == 0)
        add_match(search, MATCH_NAME, *cgroup, cgroup->path);
    struct arena arena = {0};
    if (*search->wanted != '/')
        try_service(search, cgroup, name, &arena);
    arena_fini(&arena);
}

/* From lines such as "4:cpu,cpuacct:/system.slice". */
static uint32_t hierarchy_id_of(const char *root, const char *controller)
{
    char *path = xasprintf("%s/proc/self/cgroup", root), *line = NULL;
    FILE *file = fopen(path, "re");
    uint32_t id = 0;
    for (size_t capacity = 0; file && !id && getline(&line, &capacity, file) > 0;) {
        char *rest = line;
        const char *number = strsep(&rest, ":"), *controllers = strsep(&rest, ":");
        if (controllers && cgroup_list_has(controllers, controller))
            id = (uint32_t)strtoul(number, NULL, 10);
    }
    if (file)
        fclose(file);
    free(line);
    free(path);
    return id;
}

static void give(const char *root, const struct found_cgroup *cgroup, struct cgroup_ref *out)
{
    const char *controller = cgroup->hierarchy->controller;
    *out = (struct cgroup_ref){.id = cgroup->id,
                               .is_v2 = !*controller,
                               .hierarchy_id = *controller ? hierarchy_id_of(root, controller) : 0};
    snprintf(out->directory, sizeof(out->directory), "%s", cgroup->directory);
    snprintf(out->path, sizeof(out->path), "%s", cgroup->path);
    snprintf(out->controller, sizeof(out->controller), "%s", controller);
}

static int compare_matches(const void *left, const void *right)
{
    const struct cgroup_match *a = left, *b = right;
    return strcmp(a->label, b->label);
}

static int refuse_ambiguous(struct cgroup_search *search, struct error *error)
{
    struct arena *arena = &search->strings.arena;
    vec_sort(&search->matches, compare_matches);
    const size_t count = search->matches.count;
    const char *list = "";
    for (size_t i = 0; i < min_u64(count, SHOWN_MATCHES); i++)
        list = arena_printf(arena, "%s%s%s", list, i ? ", " : "",
                            text_name(search->matches.items[i].label, SHOWN_COLUMNS).text);
    if (count > SHOWN_MATCHES)
        list = arena_printf(arena, "%s and %zu more", list, count - SHOWN_MATCHES);
    return error_set(error, ENOTUNIQ, "'%s' may mean %s; give one of these paths, names or ids",
                     text_name(search->wanted, SHOWN_COLUMNS).text, list);
}

static int refuse_unknown(const char *name, const char *near, struct error *error)
{
    return error_set(error, ENOENT,
                     "no cgroup, running unit or running container is called '%s'; %s%s",
                     text_name(name, SHOWN_COLUMNS).text,
                     *near ? "the nearest are "
                           : "see /proc/PID/cgroup of one of its processes, or systemd-cgls",
                     near);
}

int cgroup_resolve_under(const char *root, const char *name, struct cgroup_ref *out,
                         struct error *error)
{
    if (!*name)
        return refuse_unknown(name, "", error);
    struct cgroup_hierarchies hierarchies = {0};
    cgroup_hierarchies_read(&hierarchies, root);
    size_t length = strlen(name);
    while (length > 1 && name[length - 1] == '/')
        length--;
    const char *wanted = arena_text(&hierarchies.arena, name, length);
    char *directory = *name == '/' || *name == '.' ? realpath(name, NULL) : NULL;
    struct cgroup_search search = {
        .root = root, .wanted = wanted, .wanted_directory = directory, .near.wanted = wanted};
    vec_foreach(hierarchy, &hierarchies.list)
        cgroup_walk(hierarchy, visit, &search);

    char *near = near_names_finish(&search.near);
    int result = 0;
    if (!hierarchies.list.count)
        result = error_set(error, ENOENT,
                           "no cgroup hierarchy is mounted; mount cgroup2 at /sys/fs/cgroup");
    else if (!search.matches.count)
        result = refuse_unknown(name, near, error);
    else if (search.matches.count > 1)
        result = refuse_ambiguous(&search, error);
    else
        give(root, &search.matches.items[0].cgroup, out);
    free(near);
    free(directory);
    vec_fini(&search.matches);
    map_fini(&search.seen_paths);
    string_pool_fini(&search.strings);
    cgroup_hierarchies_fini(&hierarchies);
    return result;
}

int cgroup_resolve(const char *name, struct cgroup_ref *out, struct error *error)
{
    return cgroup_resolve_under("", name, out, error);
}
