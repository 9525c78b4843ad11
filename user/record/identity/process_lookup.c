#include "record/identity/process_lookup.h"

#include "base/safe_open.h"
#include "bpf/abi/messages.h"
#include "record/identity/cgroup_lookup.h"
#include "record/perf/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Numbered as in proc(5). */
#define STAT_FIELD_STATE 3
#define STAT_FIELD_PARENT 4
#define STAT_FIELD_ARG_START 48
#define NOT_OPENED (-2)
#define CACHE_TRIES 3

struct process_folders {
    const struct process_lookup *process;
    int root_fd;
    int cwd_fd;
};

/* A process that has ended most likely shared these with its parent, or else with us. */
static int open_folder_of(const struct process_lookup *process, const char *link)
{
    const uint32_t pids[] = {process->pid, process->parent_pid, (uint32_t)getpid()};
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(pids); i++) {
        char path[64];
        snprintf(path, sizeof(path), "/proc/%u/%s", pids[i], link);
        fd = open_folder(OWN_ROOT, path);
    }
    return fd;
}

/*
 * Asks only the kernel's cache, which has the files that the process has opened. So no argument
 * goes to a file server, or mounts anything. A mount or a rename, anywhere, can fail a try.
 */
static int open_cached(int folder_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_CACHED | (*path == '/' ? RESOLVE_IN_ROOT : 0)};
    for (int tries = 0; tries < CACHE_TRIES; tries++) {
        const int fd = (int)syscall(SYS_openat2, folder_fd, path, &how, sizeof(how));
        if (fd >= 0 || (errno != EAGAIN && errno != EINVAL))
            return fd;
        if (errno == EINVAL) /* before Linux 5.12 */
            how.resolve &= ~(uint64_t)RESOLVE_CACHED;
    }
    return -1;
}

static enum path_kind find_path(void *context, const char *path)
{
    struct process_folders *folders = context;
    int *folder_fd = *path == '/' ? &folders->root_fd : &folders->cwd_fd;
    if (*folder_fd == NOT_OPENED)
        *folder_fd = open_folder_of(folders->process, *path == '/' ? "root" : "cwd");
    const int fd = *folder_fd >= 0 ? open_cached(*folder_fd, path) : -1;
    struct statx status;
    const bool exists =
        fd >= 0 && statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0;
    close_if_open(fd);
    return !exists ? PATH_MISSING : S_ISDIR(status.stx_mode) ? PATH_FOLDER : PATH_FILE;
}

static bool read_stat(struct process_lookup *process)
{
    char path[64], text[2048];
    struct thread_status status;
    snprintf(path, sizeof(path), "/proc/%u/stat", process->pid);
    if (!proc_read_text(path, text, sizeof(text)) || !proc_parse_stat(text, &status))
        return false;
    snprintf(process->name, sizeof(process->name), "%s", status.name);
    const char *field = strrchr(text, ')');
    for (int number = STAT_FIELD_STATE; field && (field = strchr(field + 1, ' ')); number++) {
        if (number == STAT_FIELD_PARENT)
            process->parent_pid = (uint32_t)strtoul(field, NULL, 10);
        if (number == STAT_FIELD_ARG_START)
            process->address = strtoull(field, NULL, 10);
    }
    return true;
}

static void read_arguments(struct process_lookup *process)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/cmdline", process->pid);
    if (!read_stat(process))
        return;
    struct buffer *arguments = &process->arguments;
    read_text_and_close(open(path, O_RDONLY | O_CLOEXEC), ARGUMENTS_MAX_BYTES, arguments);
    const char *first = (const char *)arguments->items;
    size_t padded = strlen(first);
    while (padded < arguments->count && (!first[padded] || first[padded] == ' '))
        padded++;
    if (padded == arguments->count && is_own_title(first, arguments->count))
        process->own_title = first;
}

static void run(struct lookup *lookup)
{
    struct process_lookup *process = CONTAINER_OF(lookup, struct process_lookup, lookup);
    if (process->reads_cgroup)
        process->cgroup = service_cgroup_of_process(process->pid);
    if (!process->has_arguments && process->choice != ARGS_NONE)
        read_arguments(process);
    if (process->own_title)
        return;
    struct process_folders folders = {process, NOT_OPENED, NOT_OPENED};
    const struct argument_list arguments = {(const char *)process->arguments.items,
                                            process->arguments.count};
    if (!process->wants_only_own_title)
        process->title = title_of_arguments(process->name, arguments, process->choice,
                                            &(struct path_finder){find_path, &folders});
    close_if_open(folders.root_fd);
    close_if_open(folders.cwd_fd);
    vec_fini(&process->arguments);
}

static void free_lookup(struct lookup *lookup)
{
    struct process_lookup *process = CONTAINER_OF(lookup, struct process_lookup, lookup);
    vec_fini(&process->arguments);
    free(process->title);
    free(process->cgroup);
    free(process);
}

struct process_lookup *process_lookup_new(uint32_t pid, uint64_t time_ns, enum args_choice choice)
{
    struct process_lookup *process = xmalloc(sizeof(*process));
    *process = (struct process_lookup){.lookup = {run, free_lookup, sizeof(*process), NULL},
                                       .time_ns = time_ns,
                                       .pid = pid,
                                       .choice = choice};
    return process;
}

struct process_lookup *as_process_lookup(struct lookup *lookup)
{
    return lookup->run == run ? CONTAINER_OF(lookup, struct process_lookup, lookup) : NULL;
}
