#include "record/perf/failure.h"

#include "record/perf/proc.h"

#include <errno.h>
#include <linux/capability.h>
#include <unistd.h>

const char *perf_memory_advice(int code)
{
    return code == EPERM ? "the limit on locked memory allows no more; raise `ulimit -l` or "
                           "kernel.perf_event_mlock_kb, or run as root"
                         : "the kernel has too little free memory";
}

static int explain_refusal(const struct perf_failure *failure, int code, struct error *error)
{
    const struct perf_set_options *options = failure->options;
    char text[16];
    proc_read_text("/proc/sys/kernel/perf_event_paranoid", text, sizeof(text));
    /* CAP_PERFMON overrides every level but those above 2, which Debian and Ubuntu add. */
    const bool is_monitor = has_capability(CAP_PERFMON);
    const int usual = options->machine_wide ? 0 : options->attr.exclude_kernel ? 2 : 1;
    const int needed = is_monitor ? 2 : usual;
    if (geteuid() != 0 && strtol(text, NULL, 10) > needed)
        return error_set(error, code,
                         "cannot record %s: kernel.perf_event_paranoid is %s; run as root, or "
                         "`sysctl kernel.perf_event_paranoid=%d`",
                         options->what, text, needed);
    if (geteuid() != 0 && !is_monitor && failure->pid)
        return error_set(error, code,
                         "cannot record %s: no permission to trace process %u; run as its owner "
                         "or as root",
                         options->what, failure->pid);
    return error_set(error, code,
                     "cannot record %s: the kernel refuses perf_event_open; in a container, allow "
                     "that call and add CAP_PERFMON and CAP_SYS_PTRACE",
                     options->what);
}

int perf_explain_failure(const struct perf_failure *failure, int code, struct error *error)
{
    const char *what = failure->options->what;
    if (failure->mapping_failed && (code == EPERM || code == ENOMEM))
        return error_set(error, code, "cannot record %s, even into small rings: %s", what,
                         perf_memory_advice(code));
    switch (code) {
    case EACCES:
    case EPERM:
        return explain_refusal(failure, code, error);
    case ESRCH:
        if (failure->reach == REACH_CGROUP)
            return error_set(error, code, "cannot record %s: the cgroup has been removed", what);
        return error_set(error, code, "cannot record %s: process %u has exited", what,
                         failure->pid);
    case EBUSY:
        return error_set(error, code,
                         "cannot record %s: it is in use by another tracer (such as perf record, "
                         "with PT, LBR or BTS); stop that one, or choose other --calls",
                         what);
    case EMFILE:
        return error_set(error, code,
                         "cannot record %s: it takes a descriptor for each thread on each CPU, "
                         "which is over the limit; raise `ulimit -Hn`%s",
                         what,
                         failure->options->attr.mmap && failure->options->attr.context_switch
                             ? ", or add --kernel, which takes none"
                             : "");
    case ENOSYS:
        return error_set(error, code, "cannot record %s: it needs a kernel with CONFIG_PERF_EVENTS",
                         what);
    default:
        return error_set(error, code, "cannot record %s: the kernel rejects the perf event (%s)",
                         what, strerror(code));
    }
}
