/*
 * Each thread is resumed for one instruction, and at its next trap the registers show where that
 * instruction went. Threads step independently, so one that blocks holds up no other. A branch is
 * logged once it has completed, which for a syscall is when it returns or the thread ends.
 */
#include "stepper.h"

#include "tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define SYSCALL_INSTRUCTION_BYTES 2
/* The kernel's own results for a syscall that it restarts unless a handler runs. */
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

struct stepped_thread {
    pid_t tid;
    bool stepping;
    bool in_kernel; /* as far as the log has told */
    bool entering_handler;
    uint32_t instructions;        /* since its last branch */
    struct user_regs_struct regs; /* before the instruction being stepped */
    struct instruction instruction;
};

struct stepper {
    const struct step_options *options;
    struct step_log *log;
    struct tracee tracee;
    VEC(struct stepped_thread) threads;
    bool started;
    uint64_t steps;
};

static void log_branch(struct stepper *stepper, struct stepped_thread *thread, struct branch branch)
{
    branch.tid = (uint32_t)thread->tid;
    branch.instructions = thread->instructions;
    thread->instructions = 0;
    thread->in_kernel = branch.kind == BRANCH_SYSCALL || branch.kind == BRANCH_INTERRUPT;
    *vec_add(&stepper->log->branches) = branch;
}

static void log_interrupt(struct stepper *stepper, struct stepped_thread *thread)
{
    if (!thread->in_kernel)
        log_branch(stepper, thread,
                   (struct branch){.kind = BRANCH_INTERRUPT,
                                   .from = thread->regs.rip,
                                   .stack_pointer = thread->regs.rsp});
}

static void log_entry(struct stepper *stepper, struct stepped_thread *thread, enum branch_kind kind,
                      const struct user_regs_struct *regs)
{
    log_branch(stepper, thread,
               (struct branch){.kind = (uint8_t)kind, .to = regs->rip, .stack_pointer = regs->rsp});
}

static bool is_syscall(struct instruction instruction)
{
    return instruction.is_branch && instruction.kind == BRANCH_SYSCALL;
}

static void log_step(struct stepper *stepper, struct stepped_thread *thread,
                     const struct user_regs_struct *after)
{
    const struct user_regs_struct *before = &thread->regs;
    struct branch branch = {.kind = thread->instruction.kind,
                            .size_bytes = thread->instruction.size_bytes,
                            .from = before->rip,
                            .to = after->rip,
                            .stack_pointer = after->rsp};

    stepper->steps++;
    if (thread->in_kernel)
        log_entry(stepper, thread, BRANCH_RESUME, before);
    if (!thread->instruction.is_branch) {
        /* A repeated string instruction traps after each round. */
        thread->instructions += after->rip != before->rip;
        return;
    }
    thread->instructions++;
    if (branch.kind == BRANCH_TAKEN && branch.to == branch.from + branch.size_bytes)
        branch.kind = BRANCH_NOT_TAKEN;
    if (branch.kind == BRANCH_SYSCALL) {
        branch.to = 0;
        branch.stack_pointer = before->rsp;
        branch.syscall = (uint16_t)before->rax;
        branch.argument = (uint32_t)before->rdi;
    }
    log_branch(stepper, thread, branch);
    if (branch.kind == BRANCH_SYSCALL && (before->rax == SYS_mmap || before->rax == SYS_mprotect))
        tracee_log_mappings(&stepper->tracee, thread->tid, stepper->log);
}

/* Notes the instruction that the thread will run next. */
static void prepare_step(struct stepper *stepper, struct stepped_thread *thread,
                         const struct user_regs_struct *regs)
{
    const int64_t failure = -(int64_t)regs->rax;

    thread->regs = *regs;
    if ((int64_t)regs->orig_rax >= 0 && failure >= ERESTARTSYS &&
        failure <= ERESTART_RESTARTBLOCK) {
        thread->regs.rip -= SYSCALL_INSTRUCTION_BYTES;
        thread->regs.rax = failure == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : regs->orig_rax;
    }
    thread->instruction = tracee_instruction(&stepper->tracee, thread->regs.rip);
}

static void begin_stepping(struct stepper *stepper, struct stepped_thread *thread,
                           const struct user_regs_struct *regs)
{
    stepper->started = thread->stepping = true;
    tracee_log_mappings(&stepper->tracee, thread->tid, stepper->log);
    prepare_step(stepper, thread, regs);
}

static struct stepped_thread *find_thread(struct stepper *stepper, pid_t tid)
{
    vec_foreach(thread, &stepper->threads)
        if (thread->tid == tid)
            return thread;
    return NULL;
}

/* Returns the signal to deliver. */
static int handle_stop(struct stepper *stepper, struct stepped_thread *thread, int stop_signal,
                       const struct user_regs_struct *regs)
{
    if (stop_signal == SYSCALL_STOP) {
        const bool returning = (int64_t)regs->rax != -ENOSYS;
        if (returning &&
            (stepper->started || (int64_t)regs->orig_rax == stepper->options->from_syscall))
            begin_stepping(stepper, thread, regs);
        return 0;
    }
    if (!thread->stepping)
        return stop_signal;
    if (stop_signal != SIGTRAP) {
        thread->entering_handler = tracee_catches(thread->tid, stop_signal);
        if (thread->entering_handler)
            log_interrupt(stepper, thread);
        return stop_signal;
    }
    if (thread->entering_handler)
        log_entry(stepper, thread, BRANCH_SIGNAL_HANDLER, regs);
    else
        log_step(stepper, thread, regs);
    thread->entering_handler = false;
    prepare_step(stepper, thread, regs);
    return 0;
}

/* A thread killed meanwhile fails these requests, and its end is the next that we hear of it. */
static void continue_thread(struct stepper *stepper, pid_t tid, int wait_status)
{
    struct stepped_thread *thread = find_thread(stepper, tid);
    struct user_regs_struct regs;
    long deliver = 0;

    if (ptrace(PTRACE_GETREGS, tid, NULL, &regs) < 0)
        return;
    if (!thread) {
        thread = vec_add(&stepper->threads);
        *thread = (struct stepped_thread){.tid = tid, .in_kernel = true};
        if (stepper->started)
            begin_stepping(stepper, thread, &regs);
    } else if (!(wait_status >> 16)) {
        deliver = handle_stop(stepper, thread, WSTOPSIG(wait_status), &regs);
    }
    ptrace(thread->stepping ? PTRACE_SINGLESTEP : PTRACE_SYSCALL, tid, NULL, deliver);
}

static void end_thread(struct stepper *stepper, pid_t tid)
{
    struct stepped_thread *thread = find_thread(stepper, tid);
    if (!thread)
        return;
    if (is_syscall(thread->instruction))
        log_step(stepper, thread, &thread->regs);
    log_interrupt(stepper, thread);
    *thread = *vec_last(&stepper->threads);
    stepper->threads.count--;
}

static int follow(struct stepper *stepper, pid_t pid, struct error *error)
{
    const uint64_t max_steps = stepper->options->max_steps;
    bool killed = false;
    bool replaced = false;

    for (int status;;) {
        const pid_t tid = waitpid(-1, &status, __WALL);
        if (tid < 0)
            return error_set(error, errno, "lost the program: %s", strerror(errno));
        if (WIFSTOPPED(status)) {
            replaced |= status >> 16 == PTRACE_EVENT_EXEC;
            killed = replaced || (max_steps && stepper->steps >= max_steps);
            if (killed)
                kill(pid, SIGKILL);
            else
                continue_thread(stepper, tid, status);
            continue;
        }
        end_thread(stepper, tid);
        if (tid != pid)
            continue;
        if (replaced)
            return error_set(error, ENOTSUP, "the program called exec; record its successor");
        if (status && !killed)
            return error_set(error, ECHILD, "the program failed (wait status %#x)", status);
        return stepper->started ? 0 : error_set(error, ENOENT, "the first syscall never came");
    }
}

int step_program(char *const *argv, const struct step_options *options, struct step_log *log,
                 struct error *error)
{
    const pid_t pid = fork();
    if (pid == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execvp(argv[0], argv);
        _exit(errno);
    }
    int wait_status;
    if (pid < 0 || waitpid(pid, &wait_status, 0) < 0)
        return error_set(error, errno, "cannot start %s: %s", argv[0], strerror(errno));
    if (!WIFSTOPPED(wait_status))
        return error_set(error, ECHILD, "cannot trace %s: %s", argv[0],
                         strerror(WEXITSTATUS(wait_status)));
    ptrace(PTRACE_SETOPTIONS, pid, NULL,
           (long)(PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                  PTRACE_O_TRACESYSGOOD));

    struct stepper stepper = {.options = options, .log = log, .started = options->from_syscall < 0};
    int status = tracee_init(&stepper.tracee, pid, error);
    if (!status) {
        continue_thread(&stepper, pid, wait_status);
        status = follow(&stepper, pid, error);
    }
    tracee_fini(&stepper.tracee);
    vec_fini(&stepper.threads);
    return status;
}
