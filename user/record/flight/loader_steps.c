#include "record/flight/loader_steps.h"

#include "record/code/process_files.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)
#define USER_CS_64 0x33

struct loader_code {
    uint64_t entry;
    uint64_t start;
    uint64_t size_bytes; /* 0 before the exec */
};

static void find_loader(void *context, struct code_mapping *mapping)
{
    struct loader_code *loader = context;
    if (loader->entry - mapping->address < mapping->size_bytes) {
        loader->start = mapping->address;
        loader->size_bytes = mapping->size_bytes;
    }
}

static long request(enum __ptrace_request what, pid_t pid, uintptr_t data)
{
    return ptrace(what, pid, NULL, (void *)data);
}

/* The code of its next stop; 0 if it has ended, and then its status is left for target_wait. */
static int next_stop(pid_t pid)
{
    siginfo_t info = {0};
    while (waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOWAIT) != 0 && errno == EINTR) {
    }
    return info.si_code == CLD_TRAPPED ? info.si_status : 0;
}

/* At a syscall's entry, the kernel has put -ENOSYS in its result. */
static bool may_have_mapped(const struct user_regs_struct *registers)
{
    return (int64_t)registers->rax != -ENOSYS &&
           (registers->cs != USER_CS_64 || registers->orig_rax == SYS_mmap ||
            registers->orig_rax == SYS_mprotect);
}

int loader_steps_follow(const struct target *target, bool (*is_done)(void *context), void *context)
{
    const pid_t pid = (pid_t)target->pids.items[0];
    /* Under any ptrace but root's, it would run without those rights. */
    if (geteuid() != 0 && target_gains_rights(target))
        return -EPERM;
    if (request(PTRACE_SEIZE, pid, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) != 0)
        return -errno;
    target_let_go(target);

    struct loader_code loader = {0};
    for (int stop; (stop = next_stop(pid));) {
        struct user_regs_struct registers = {0};
        request(PTRACE_GETREGS, pid, (uintptr_t)&registers);
        bool leaves = false;
        uintptr_t signal = 0;
        if (stop == EXEC_STOP) {
            loader.entry = registers.rip;
            process_each_mapping((uint32_t)pid, find_loader, &loader);
            leaves = is_done(context);
        } else if (stop == SYSCALL_STOP) {
            leaves = registers.rip - loader.start >= loader.size_bytes ||
                     (may_have_mapped(&registers) && is_done(context));
        } else if (stop >> 8 == PTRACE_EVENT_STOP) {
            /* Job control has stopped it, which outlasts the detach. SIGTRAP is a SIGCONT's. */
            leaves = (stop & 0xff) != SIGTRAP;
        } else {
            signal = (uintptr_t)stop;
        }
        request(leaves ? PTRACE_DETACH : loader.entry ? PTRACE_SYSCALL : PTRACE_CONT, pid, signal);
        if (leaves)
            break;
    }
    return 0;
}
