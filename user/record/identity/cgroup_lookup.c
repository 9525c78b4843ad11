#include "record/identity/cgroup_lookup.h"

#include "base/safe_open.h"
#include "bpf/abi/cgroup_keys.h"
#include "record/target/cgroup_tree.h"
#include "record/target/services.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define CGROUP_FILE_LIMIT_BYTES (64 * KIB)

/* By source; "" is cgroup v2. */
static const char *const controllers[] = {"",
#define SOURCE(source, name, controller) [source] = (name),
                                          FOR_EACH_V1_SERVICE_SOURCE(SOURCE)
#undef SOURCE
};

/* From lines such as "4:cpu,cpuacct:/system.slice". The caller frees it. */
static char *path_under(const char *text, const char *controller)
{
    char *copy = xstrdup(text), *lines = copy, *path = NULL;
    for (char *line; !path && (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *list = strsep(&line, ":");
        if (line && (*controller ? cgroup_list_has(list, controller) : !*list))
            path = xstrdup(line);
    }
    free(copy);
    return path;
}

static size_t depth_of(const char *path)
{
    size_t depth = 0;
    for (; path && *path; path++)
        depth += *path == '/' && path[1];
    return depth;
}

char *service_cgroup_in(const char *text)
{
    char *v1 = NULL, *v2 = path_under(text, "");
    for (size_t source = 1; source < ARRAY_SIZE(controllers) && !depth_of(v1); source++) {
        free(v1);
        v1 = path_under(text, controllers[source]);
    }
    const char *deeper = depth_of(v2) > depth_of(v1) ? v2 : v1;
    char *chosen = deeper && depth_of(deeper) ? xstrdup(deeper) : NULL;
    free(v1);
    free(v2);
    return chosen;
}

/* For the caller to free; "" if the task has gone. */
static char *read_cgroup_file(uint32_t tid)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/cgroup", tid);
    struct buffer text = {0};
    read_text_and_close(open(path, O_RDONLY | O_CLOEXEC), CGROUP_FILE_LIMIT_BYTES, &text);
    return (char *)text.items;
}

char *service_cgroup_of_process(uint32_t pid)
{
    char *text = read_cgroup_file(pid), *path = service_cgroup_in(text);
    free(text);
    return path;
}

struct key_search {
    struct cgroup_lookup *lookup;
    const struct cgroup_hierarchy *hierarchy;
    uint32_t source;
};

static uint32_t key_of(const struct key_search *search, uint64_t id)
{
    return CGROUP_KEY(search->source, (uint32_t)id);
}

/* The task may have moved or ended since, so the id is checked. */
static void ask_task(const struct key_search *search, struct wanted_cgroup *wanted)
{
    struct arena *arena = &search->lookup->arena;
    char *text = read_cgroup_file(wanted->tid);
    char *path = path_under(text, controllers[search->source]);
    struct stat status;
    if (path && !*search->hierarchy->top_path &&
        stat(arena_printf(arena, "%s%s", search->hierarchy->directory, path), &status) == 0 &&
        key_of(search, status.st_ino) == wanted->key)
        wanted->path = arena_printf(arena, "%s", path);
    free(path);
    free(text);
}

static void match_cgroup(void *context, const struct found_cgroup *cgroup)
{
    const struct key_search *search = context;
    vec_foreach(wanted, &search->lookup->wanted)
        if (!wanted->path && wanted->key == key_of(search, cgroup->id))
            wanted->path = arena_printf(&search->lookup->arena, "%s", cgroup->path);
}

static void find_paths(struct key_search *search)
{
    bool needs_walk = false;
    vec_foreach(wanted, &search->lookup->wanted) {
        if (wanted->path || wanted->key >> CGROUP_KEY_ID_BITS != search->source)
            continue;
        if (wanted->tid)
            ask_task(search, wanted);
        needs_walk |= !wanted->path;
    }
    if (needs_walk)
        cgroup_walk(search->hierarchy, match_cgroup, search);
}

static uint64_t own_cpu_ns(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

static void run(struct lookup *any)
{
    struct cgroup_lookup *lookup = CONTAINER_OF(any, struct cgroup_lookup, lookup);
    const uint64_t start_ns = own_cpu_ns();
    struct cgroup_hierarchies hierarchies = {0};
    cgroup_hierarchies_read(&hierarchies, "");
    for (uint32_t source = 0; source < ARRAY_SIZE(controllers); source++) {
        struct key_search search = {
            lookup, cgroup_hierarchy_with(&hierarchies, controllers[source]), source};
        if (search.hierarchy)
            find_paths(&search);
    }
    cgroup_hierarchies_fini(&hierarchies);
    vec_foreach(wanted, &lookup->wanted)
        if (wanted->path)
            wanted->service = service_of_cgroup("", wanted->path, &lookup->arena);
    lookup->cpu_ns = own_cpu_ns() - start_ns;
}

static void free_lookup(struct lookup *any)
{
    struct cgroup_lookup *lookup = CONTAINER_OF(any, struct cgroup_lookup, lookup);
    vec_fini(&lookup->wanted);
    arena_fini(&lookup->arena);
    free(lookup);
}

struct cgroup_lookup *cgroup_lookup_new(void)
{
    struct cgroup_lookup *lookup = xcalloc(1, sizeof(*lookup));
    lookup->lookup = (struct lookup){.run = run, .free = free_lookup};
    return lookup;
}

struct cgroup_lookup *as_cgroup_lookup(struct lookup *lookup)
{
    return lookup->run == run ? CONTAINER_OF(lookup, struct cgroup_lookup, lookup) : NULL;
}
