#include "record/perf/reach.h"

#include "base/safe_open.h"
#include "perf/ring.h"
#include "record/perf/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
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

bool perf_sees_every_task(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == FIRST_PID_NAMESPACE;
}

/* Only v2 shows that a cgroup has members outside our PID namespace. */
static bool sees_every_member(const char *directory, bool is_v2)
{
    struct id_list members = {0};
    const bool sees_all =
        perf_sees_every_task() || (is_v2 && processes_list_cgroup(directory, &members));
    vec_fini(&members);
    return sees_all;
}

static bool can_open_on_machine(void)
{
    return has_opened(perf_open(&TRIAL, -1, sched_getcpu()));
}

/* The trial fails without privileges, and in a hierarchy that lacks perf_event. */
static bool can_open_on_cgroup(const char *directory, bool is_v2)
{
    return sees_every_member(directory, is_v2) &&
           has_opened(perf_open_on_cgroup(&TRIAL, directory, sched_getcpu()));
}

enum perf_reach perf_reach_of(const struct target *target)
{
    if (target->scope == TARGET_MACHINE && perf_sees_every_task() && can_open_on_machine())
        return REACH_MACHINE;
    if (target->scope == TARGET_CGROUP &&
        can_open_on_cgroup(target->cgroup.directory, target->cgroup.is_v2))
        return REACH_CGROUP;
    return REACH_THREADS;
}

/* A low perf_event_paranoid opens CPUs to everybody, but does not make others' processes ours. */
static bool is_privileged(void)
{
    return has_capability(CAP_PERFMON) || has_capability(CAP_SYS_ADMIN);
}

bool perf_may_span_machine(void)
{
    return is_privileged() && can_open_on_machine();
}

bool perf_may_span_cgroup(const char *directory)
{
    return is_privileged() && can_open_on_cgroup(directory, true);
}

bool perf_may_watch(uint32_t pid)
{
    const int fd = perf_open(&TRIAL, (pid_t)pid, -1);
    close_if_open(fd);
    return fd != -EACCES && fd != -EPERM;
}

/* To open an event on a thread makes its context unlike any other, for good. */
void perf_forbid_swaps(uint32_t tid)
{
    close_if_open(perf_open(&TRIAL, (pid_t)tid, -1));
}
