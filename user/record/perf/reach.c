#include "record/perf/reach.h"

#include "base/safe_open.h"
#include "perf/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's PROC_PID_INIT_INO. */
#define FIRST_PID_NAMESPACE 0xEFFFFFFCU

static const struct perf_event_attr TRIAL = {.size = sizeof(TRIAL),
                                             .type = PERF_TYPE_SOFTWARE,
                                             .config = PERF_COUNT_SW_DUMMY,
                                             .disabled = 1,
                                             .exclude_kernel = 1};

int perf_open_on_cgroup(const struct perf_event_attr *attr, const char *directory, int cpu)
{
    struct perf_event_attr sized = *attr;
    sized.size = sizeof(sized);
    const int cgroup_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup_fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    const int fd = (int)syscall(SYS_perf_event_open, &sized, cgroup_fd, cpu, -1,
                                PERF_FLAG_PID_CGROUP | PERF_FLAG_FD_CLOEXEC);
    const int result = fd < 0 ? -errno : fd;
    close(cgroup_fd);
    return result;
}

static bool has_opened(int fd)
{
    close_if_open(fd);
    return fd >= 0;
}

static bool sees_every_task(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == FIRST_PID_NAMESPACE;
}

/* Only v2 shows that a cgroup has members outside our PID namespace. */
static bool sees_every_member(const struct cgroup_ref *cgroup)
{
    struct id_list members = {0};
    const bool sees_all =
        sees_every_task() || (cgroup->is_v2 && processes_list_cgroup(cgroup->directory, &members));
    vec_fini(&members);
    return sees_all;
}

enum perf_reach perf_reach_of(const struct target *target)
{
    if (target->scope == TARGET_MACHINE && sees_every_task() &&
        has_opened(perf_open(&TRIAL, -1, sched_getcpu())))
        return REACH_MACHINE;
    /* The trial fails without privileges, and in a hierarchy that lacks perf_event. */
    if (target->scope == TARGET_CGROUP && sees_every_member(&target->cgroup) &&
        has_opened(perf_open_on_cgroup(&TRIAL, target->cgroup.directory, sched_getcpu())))
        return REACH_CGROUP;
    return REACH_THREADS;
}

bool perf_may_watch(uint32_t pid)
{
    const int fd = perf_open(&TRIAL, (pid_t)pid, -1);
    close_if_open(fd);
    return fd != -EACCES && fd != -EPERM;
}
