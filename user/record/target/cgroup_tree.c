#include "record/target/cgroup_tree.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Each level holds a descriptor during a walk. */
#define MAX_DEPTH 32
/* Each child adds one. */
#define LINKS_OF_A_LEAF 2

/* Those that systemd and container runtimes fill most faithfully come first. */
static const char *const controllers[] = {"pids",       "cpu",     "blkio",   "memory",  "cpuacct",
                                          "cpuset",     "freezer", "devices", "net_cls", "net_prio",
                                          "perf_event", "hugetlb", "rdma",    "misc"};

bool cgroup_list_has(const char *list, const char *member)
{
    for (const char *next = list; *next; next += *next == ',') {
        const size_t length = strcspn(next, ",");
        if (length == strlen(member) && strncmp(next, member, length) == 0)
            return true;
        next += length;
    }
    return false;
}

static size_t rank_of(const char *options)
{
    size_t rank = 0;
    while (rank < ARRAY_SIZE(controllers) && !cgroup_list_has(options, controllers[rank]))
        rank++;
    return rank;
}

static const char *controller_of(struct arena *arena, const char *options)
{
    if (rank_of(options) < ARRAY_SIZE(controllers))
        return controllers[rank_of(options)];
    const char *name = strstr(options, "name=");
    return name ? arena_text(arena, name, strcspn(name, ",")) : "?";
}

/* mountinfo has a space or a backslash as \040 or \134. */
static char *unescaped(char *text)
{
    char *out = text;
    for (const char *in = text; *in; out++) {
        const bool is_escape = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = (char)(is_escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
    return text;
}

/* "37 36 0:33 / /sys/fs/cgroup/cpu rw,relatime - cgroup cgroup rw,cpu" */
static void add_mount(struct cgroup_hierarchies *hierarchies, const char *root, const char *line)
{
    char top[PATH_MAX], directory[PATH_MAX], type[16], options[256];
    const char *dash = strstr(line, " - ");
    if (!dash || sscanf(line, "%*s %*s %*s %4095s %4095s", top, directory) != 2 ||
        sscanf(dash, " - %15s %*s %255s", type, options) != 2 ||
        (strcmp(type, "cgroup") != 0 && strcmp(type, "cgroup2") != 0))
        return;
    struct arena *arena = &hierarchies->arena;
    const struct cgroup_hierarchy found = {
        .directory = arena_printf(arena, "%s%s", root, unescaped(directory)),
        .top_path = strcmp(top, "/") == 0 ? "" : arena_printf(arena, "%s", unescaped(top)),
        .options = arena_printf(arena, "%s", options),
        .controller = strcmp(type, "cgroup2") == 0 ? "" : controller_of(arena, options),
    };
    /* A container's view of a hierarchy is mounted too, and shows less of it. */
    vec_foreach(known, &hierarchies->list) {
        if (strcmp(known->controller, found.controller) != 0)
            continue;
        if (strlen(found.top_path) < strlen(known->top_path))
            *known = found;
        return;
    }
    *vec_add(&hierarchies->list) = found;
}

static int compare_hierarchies(const void *left, const void *right)
{
    const struct cgroup_hierarchy *a = left, *b = right;
    const int order = compare_u64(*a->controller ? 1 + rank_of(a->options) : 0,
                                  *b->controller ? 1 + rank_of(b->options) : 0);
    return order ? order : strcmp(a->controller, b->controller);
}

void cgroup_hierarchies_read(struct cgroup_hierarchies *hierarchies, const char *root)
{
    FILE *mounts = fopen(arena_printf(&hierarchies->arena, "%s/proc/self/mountinfo", root), "re");
    if (!mounts)
        return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, mounts) > 0;)
        add_mount(hierarchies, root, line);
    free(line);
    fclose(mounts);
    vec_sort(&hierarchies->list, compare_hierarchies);
}

void cgroup_hierarchies_fini(struct cgroup_hierarchies *hierarchies)
{
    vec_fini(&hierarchies->list);
    arena_fini(&hierarchies->arena);
}

const struct cgroup_hierarchy *cgroup_hierarchy_with(const struct cgroup_hierarchies *hierarchies,
                                                     const char *controller)
{
    vec_foreach(hierarchy, &hierarchies->list)
        if (*controller ? *hierarchy->controller && cgroup_list_has(hierarchy->options, controller)
                        : !*hierarchy->controller)
            return hierarchy;
    return NULL;
}

struct cgroup_walker {
    const struct cgroup_hierarchy *hierarchy;
    void (*visit)(void *context, const struct found_cgroup *cgroup);
    void *context;
};

static void walk_from(const struct cgroup_walker *walker, const char *directory, uint32_t depth)
{
    const struct cgroup_hierarchy *hierarchy = walker->hierarchy;
    struct stat status;
    if (depth > MAX_DEPTH || stat(directory, &status) != 0)
        return;
    char *path = xasprintf("%s%s", hierarchy->top_path, directory + strlen(hierarchy->directory));
    walker->visit(walker->context,
                  &(struct found_cgroup){hierarchy, directory, *path ? path : "/", status.st_ino});
    free(path);
    DIR *entries = status.st_nlink == LINKS_OF_A_LEAF ? NULL : opendir(directory);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
            strcmp(entry->d_name, "..") == 0)
            continue;
        char *child = xasprintf("%s/%s", directory, entry->d_name);
        walk_from(walker, child, depth + 1);
        free(child);
    }
    closedir(entries);
}

void cgroup_walk(const struct cgroup_hierarchy *hierarchy,
                 void (*visit)(void *context, const struct found_cgroup *cgroup), void *context)
{
    walk_from(&(struct cgroup_walker){hierarchy, visit, context}, hierarchy->directory, 0);
}
