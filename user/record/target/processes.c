#include "record/target/processes.h"

#include "base/map.h"
#include "base/safe_open.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Numbered as in proc(5). */
#define STAT_FIELD_NAME 2
#define STAT_FIELD_PARENT 4
#define STAT_FIELD_FLAGS 9
#define STAT_FIELD_THREADS 20

#define PF_EXITING 0x4
#define PF_KTHREAD 0x00200000
#define ID_FILE_LIMIT_BYTES (64 * MIB)

struct kinship {
    uint64_t parent_pid;
    uint32_t pid;
};

uint32_t process_of_thread(uint32_t tid)
{
    char line[256];
    snprintf(line, sizeof(line), "/proc/%u/status", tid);
    FILE *status = fopen(line, "re");
    if (!status)
        return 0;
    uint32_t pid = 0;
    while (!pid && fgets(line, sizeof(line), status))
        if (strncmp(line, "Tgid:", strlen("Tgid:")) == 0)
            pid = (uint32_t)strtoul(line + strlen("Tgid:"), NULL, 10);
    fclose(status);
    return pid;
}

/* 0 if the text ends before it. */
static uint64_t stat_field(const char *name_end, int number)
{
    const char *field = name_end;
    for (int passed = STAT_FIELD_NAME; field && passed < number; passed++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

/* False unless it can be a target. */
static bool read_parent(uint32_t pid, uint64_t *parent_pid)
{
    char text[512];
    snprintf(text, sizeof(text), "/proc/%u/stat", pid);
    const int fd = pid == (uint32_t)getpid() ? -1 : open(text, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    close_if_open(fd);
    text[length < 0 ? 0 : length] = '\0';
    /* The name may hold spaces and parentheses of its own. */
    const char *name_end = strrchr(text, ')');
    if (!name_end)
        return false;
    *parent_pid = stat_field(name_end, STAT_FIELD_PARENT);
    const uint64_t flags = stat_field(name_end, STAT_FIELD_FLAGS);
    /* The flags are the leader's, which may exit before its threads do. */
    return !(flags & PF_KTHREAD) &&
           (!(flags & PF_EXITING) || stat_field(name_end, STAT_FIELD_THREADS) > 1);
}

bool process_can_be_target(uint32_t pid)
{
    uint64_t parent_pid = 0;
    return read_parent(pid, &parent_pid);
}

void processes_list_all(struct id_list *pids)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (isdigit((unsigned char)entry->d_name[0]))
            *vec_add(pids) = (uint32_t)strtoul(entry->d_name, NULL, 10);
    closedir(proc);
}

static int compare_kinships(const void *left, const void *right)
{
    const struct kinship *a = left, *b = right;
    return a->parent_pid != b->parent_pid ? compare_u64(a->parent_pid, b->parent_pid)
                                          : compare_u64(a->pid, b->pid);
}

/* A thread's `children` file would be quicker, but it skips a child when another one exits. */
void processes_add_descendants(struct id_list *pids)
{
    struct map listed = {0};
    vec_foreach(pid, pids)
        map_set(&listed, *pid, true);
    struct id_list all = {0};
    processes_list_all(&all);
    VEC(struct kinship) others = {0};
    vec_foreach(pid, &all) {
        struct kinship kinship = {.pid = *pid};
        if (!map_get(&listed, *pid) && read_parent(*pid, &kinship.parent_pid))
            *vec_add(&others) = kinship;
    }
    vec_sort(&others, compare_kinships);
    for (size_t next = 0; next < pids->count; next++) {
        const uint64_t parent_pid = pids->items[next];
        for (size_t i = vec_count_up_to(&others, parent_pid, parent_pid - 1);
             i < others.count && others.items[i].parent_pid == parent_pid; i++)
            *vec_add(pids) = others.items[i].pid;
    }
    vec_fini(&others);
    vec_fini(&all);
    map_fini(&listed);
}

static void read_ids(const char *directory, const char *name, struct id_list *ids)
{
    char *path = xasprintf("%s/%s", directory, name);
    struct buffer text = {0};
    read_text_and_close(open(path, O_RDONLY | O_CLOEXEC), ID_FILE_LIMIT_BYTES, &text);
    for (char *next = (char *)text.items; isdigit((unsigned char)*next); next += *next == '\n')
        *vec_add(ids) = (uint32_t)strtoul(next, &next, 10);
    vec_fini(&text);
    free(path);
}

static void read_ids_below(const char *top, struct id_list *ids)
{
    VEC(char *) directories = {0};
    *vec_add(&directories) = xstrdup(top);
    while (directories.count) {
        char *directory = directories.items[--directories.count];
        read_ids(directory, "cgroup.procs", ids);
        DIR *children = opendir(directory);
        for (const struct dirent *entry; children && (entry = readdir(children));)
            if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
                strcmp(entry->d_name, "..") != 0)
                *vec_add(&directories) = xasprintf("%s/%s", directory, entry->d_name);
        if (children)
            closedir(children);
        free(directory);
    }
    vec_fini(&directories);
}

bool processes_list_cgroup(const char *directory, struct id_list *pids)
{
    struct id_list ids = {0};
    read_ids_below(directory, &ids);
    if (!ids.count) { /* a threaded cgroup lists only threads */
        read_ids(directory, "cgroup.threads", &ids);
        vec_foreach(id, &ids)
            *id = process_of_thread(*id);
    }
    struct map seen = {0};
    vec_foreach(id, &ids) {
        if (*id && !map_get(&seen, *id))
            *vec_add(pids) = *id;
        map_set(&seen, *id, true);
    }
    const bool sees_all = !map_get(&seen, 0);
    map_fini(&seen);
    vec_fini(&ids);
    return sees_all;
}
