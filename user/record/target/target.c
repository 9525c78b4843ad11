#include "record/target/target.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define EXIT_NOT_RUN 127
/* A process loses its mappings and events some time before it counts as ended. */
#define EXIT_PATIENCE_MS 100

/* /proc belongs to the PID namespace that mounted it, which after unshare(1) may not be ours. */
static int check_proc(struct error *error)
{
    char self[32] = {0};
    if (readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid())
        return 0;
    return error_set(error, ENOENT,
                     "/proc does not show this PID namespace; mount one that does, as "
                     "`unshare -pf --mount-proc` would");
}

static bool is_readable(int fd, int patience_ms)
{
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    return poll(&wanted, 1, patience_ms) > 0;
}

int target_watch_process(uint32_t pid)
{
    const int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd < 0 || !is_readable(fd, 0))
        return fd;
    close(fd);
    errno = ESRCH;
    return -1;
}

bool target_watch_has_fired(int fd)
{
    return is_readable(fd, 0);
}

static int add_process(struct target *target, uint32_t pid, struct error *error)
{
    const int fd = target_watch_process(pid);
    if (fd < 0 && errno == ESRCH)
        return error_set(error, ESRCH,
                         "process %u has already exited; to trace a short command, launch it: "
                         "hybridtrace -- COMMAND",
                         pid);
    if (fd < 0)
        return error_set(error, errno, "cannot watch process %u (%s); check that it still runs",
                         pid, strerror(errno));
    *vec_add(&target->pids) = pid;
    *vec_add(&target->pid_fds) = fd;
    return 0;
}

bool target_names(const struct target *target, uint32_t pid)
{
    for (size_t i = 0; i < target->pid_fds.count; i++)
        if (target->pids.items[i] == pid)
            return true;
    return false;
}

static int add_named(struct target *target, uint32_t id, struct error *error)
{
    const uint32_t pid = process_of_thread(id);
    if (!pid)
        return error_set(error, ESRCH,
                         "there is no process %u in this PID namespace; find its id with pgrep or "
                         "ps",
                         id);
    if (pid == (uint32_t)getpid())
        return error_set(error, EINVAL, "process %u is hybridtrace itself; name another", id);
    return target_names(target, pid) ? 0 : add_process(target, pid, error);
}

static void keep_possible_targets(const struct map *known, struct id_list *pids)
{
    size_t kept = 0;
    vec_foreach(pid, pids)
        if ((known && map_get(known, *pid)) || process_can_be_target(*pid))
            pids->items[kept++] = *pid;
    pids->count = kept;
}

void target_list_processes(const struct target *target, const struct map *known,
                           struct id_list *pids)
{
    if (target->scope == TARGET_CGROUP)
        processes_list_cgroup(target->cgroup.directory, pids);
    else if (target->scope == TARGET_MACHINE)
        processes_list_all(pids);
    else
        id_list_append(pids, &target->pids);

    if (target_has_entrants(target))
        keep_possible_targets(known, pids);
    else if (target->scope == TARGET_TREES && (!target->launched || target->is_released))
        processes_add_descendants(pids);
}

static void find_present_processes(struct target *target)
{
    struct id_list found = {0};
    target_list_processes(target, NULL, &found);
    vec_fini(&target->pids);
    target->pids = found;
}

int target_attach(struct target *target, const struct id_list *ids, const struct notifier *notifier,
                  struct error *error)
{
    int result = check_proc(error);
    struct id_list gone = {0};
    for (size_t i = 0; i < ids->count && (!result || result == -ESRCH); i++)
        if ((result = add_named(target, ids->items[i], error)) == -ESRCH)
            *vec_add(&gone) = ids->items[i];
    if (result == -ESRCH && target->pids.count)
        result = 0;
    if (!result) {
        vec_foreach(id, &gone)
            notify(notifier, "process %u is skipped: it has exited, or never ran here", *id);
        find_present_processes(target);
    }
    vec_fini(&gone);
    return result;
}

static int attach_scope(struct target *target, enum target_scope scope, struct error *error)
{
    const int result = check_proc(error);
    target->scope = scope;
    if (!result)
        find_present_processes(target);
    return result;
}

int target_attach_cgroup(struct target *target, const char *name, struct error *error)
{
    const int result = cgroup_resolve(name, &target->cgroup, error);
    return result ? result : attach_scope(target, TARGET_CGROUP, error);
}

int target_attach_machine(struct target *target, struct error *error)
{
    return attach_scope(target, TARGET_MACHINE, error);
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Searches as execvp would, but before anything is recorded. NULL if there is none. */
static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? xstrdup(name) : NULL;
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/usr/local/bin:/usr/bin:/bin";; folder++) {
        const int length = (int)strcspn(folder, ":");
        char *path = length ? xasprintf("%.*s/%s", length, folder, name) : xasprintf("./%s", name);
        if (is_program(path))
            return path;
        free(path);
        folder += length;
        if (!*folder)
            return NULL;
    }
}

/* Sends an errno once it is ready, waits for a byte, and sends another errno if exec fails. */
static _Noreturn void run_child(int fd, const char *path, char *const *argv,
                                const struct login *user)
{
    int code = login_take_ids(user) && login_take_environment(user) ? 0 : errno;
    char go = 0;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (send(fd, &code, sizeof(code), MSG_NOSIGNAL) > 0 && !code && read(fd, &go, 1) == 1) {
        execvp(path, argv);
        code = errno;
        send(fd, &code, sizeof(code), MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_RUN);
}

/* 0 also if the child has closed its end, by exec or by dying. */
static int receive_errno(int fd)
{
    int code = 0;
    while (recv(fd, &code, sizeof(code), MSG_WAITALL) < 0 && errno == EINTR) {
    }
    return code;
}

static int fork_child(struct target *target, const char *path, char *const *argv,
                      struct error *error)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0)
        return error_set(error, errno, "cannot launch %s (%s); raise `ulimit -n`", argv[0],
                         strerror(errno));
    /* If it came to us ignored, the kernel would discard the command's status. */
    const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    const pid_t pid = fork();
    if (pid == 0) {
        signal(SIGCHLD, on_child);
        close(fds[0]);
        run_child(fds[1], path, argv, &target->user);
    }
    const int fork_errno = errno;
    close(fds[1]);
    target->child_fd = fds[0];
    if (pid < 0)
        return error_set(error, fork_errno, "cannot launch %s (%s); raise the process limit",
                         argv[0], strerror(fork_errno));
    target->launched = true;
    target->command = argv[0];
    target->argv = argv;
    const int code = receive_errno(target->child_fd);
    if (code)
        return error_set(error, code, "cannot run %s as %s (%s); --user needs root", argv[0],
                         target->user.name, strerror(code));
    return add_process(target, (uint32_t)pid, error);
}

int target_launch(struct target *target, char *const *argv, const char *user, struct error *error)
{
    int result = check_proc(error);
    if (result)
        return result;
    if (user && (result = login_find(&target->user, user, error)))
        return result;
    char *path = find_program(argv[0]);
    if (!path)
        return error_set(error, ENOENT,
                         "%s is not an executable file%s; check its name and permissions", argv[0],
                         strchr(argv[0], '/') ? "" : " in any folder of PATH");
    target->program = path;
    return fork_child(target, path, argv, error);
}

bool target_gains_rights(const struct target *target)
{
    struct stat status;
    if (!target->launched || stat(target->program, &status) != 0)
        return false;
    const uid_t uid = target->user.name ? target->user.uid : getuid();
    const gid_t gid = target->user.name ? target->user.gid : getgid();
    return (status.st_mode & S_ISUID && status.st_uid != uid) ||
           (status.st_mode & S_ISGID && status.st_gid != gid) ||
           (uid && getxattr(target->program, "security.capability", NULL, 0) > 0);
}

void target_let_go(const struct target *target)
{
    send(target->child_fd, "", 1, MSG_NOSIGNAL);
}

int target_release(struct target *target, struct error *error)
{
    if (!target->launched)
        return 0;
    target_let_go(target);
    target->is_released = true;
    const int code = receive_errno(target->child_fd);
    if (code)
        return error_set(error, code,
                         "cannot execute %s (%s); check its permissions and its interpreter",
                         target->command, strerror(code));
    return 0;
}

static bool all_end_within(const struct target *target, int patience_ms)
{
    vec_foreach(fd, &target->pid_fds)
        if (!is_readable(*fd, patience_ms))
            return false;
    return !target_has_entrants(target);
}

bool target_has_ended(const struct target *target)
{
    return all_end_within(target, 0);
}

bool target_is_ending(const struct target *target)
{
    return all_end_within(target, EXIT_PATIENCE_MS);
}

int target_wait(struct target *target)
{
    int status = 0;
    while (target->launched && waitpid((pid_t)target->pids.items[0], &status, 0) < 0 &&
           errno == EINTR) {
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void target_fini(struct target *target)
{
    if (target->child_fd >= 0)
        close(target->child_fd);
    vec_foreach(fd, &target->pid_fds)
        close(*fd);
    vec_fini(&target->pid_fds);
    vec_fini(&target->pids);
    free(target->program);
    login_fini(&target->user);
    *target = TARGET_NONE;
}
