/* Tasks that lose their CPU in the midst of the kernel's code, where the kernel allows that. */
#include "selftests/workloads/workload.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#define RIVALS 2

static pid_t start_process(void (*run)(void))
{
    const pid_t pid = fork();
    MUST(pid >= 0);
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run();
        _exit(0);
    }
    return pid;
}

static VISIBLE void call_for_ever(void)
{
    for (;;)
        syscall(SYS_getppid);
}

/* Shares a CPU with rivals that do nothing but syscalls, and so are often preempted in a tracer. */
static VISIBLE void among_syscalls(uint64_t rounds)
{
    pin_to(0);
    for (int i = 0; i < RIVALS; i++)
        fact("rival_pid", (uint64_t)start_process(call_for_ever));
    await_tracer();
    for (uint64_t round = 0; round < rounds; round++) {
        spin_ns(10 * MS);
        syscall(SYS_getpgid, 0);
        sleep_ns(5 * MS);
    }
}

static int counter_fd;

/* Takes the spinlock of the eventfd. */
static void count(void)
{
    MUST(eventfd_write(counter_fd, 1) == 0);
}

static void hold_often(void)
{
    pin_to(0);
    for (;;)
        count();
}

static void preempt_holder(void)
{
    pin_to(0);
    MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 7}) == 0);
    for (;;) {
        sleep_ns(20 * MS);
        spin_ns(150 * MS);
    }
}

/* Under PREEMPT_RT, sleeps on a spinlock whose holder has been preempted. Never ends. */
static VISIBLE void behind_a_spinlock(uint64_t unused)
{
    (void)unused;
    MUST((counter_fd = eventfd(0, 0)) >= 0);
    await_tracer();
    start_process(hold_often);
    start_process(preempt_holder);
    pin_to(1);
    fact("contending", 1);
    for (;;) {
        count();
        sleep_ns(2 * MS);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"among-syscalls", among_syscalls}, {"behind-a-spinlock", behind_a_spinlock}, {0}};
    return run_scenario(scenarios, argc, argv);
}
