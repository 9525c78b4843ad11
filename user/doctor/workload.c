#include "doctor/workload.h"

#include "arch/x86_64/syscall.h"
#include "base/output_file.h"
#include "base/safe_open.h"
#include "base/threads.h"
#include "doctor/known_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ACTION_LIMIT 288
#define LABEL_THREAD_SHIFT 8
#define STACK_BYTES (16 * KIB)
/* More than the 64 return addresses that the CPU remembers. */
#define DEEP_LEVELS 70
#define DEEP_ACTION 21
#define NAP_NS (100 * NS_PER_US)
#define LATE_ACTIONS 8

/*
 * Without compressed returns an action takes over 100 bytes of PT, so those of `wrap` overfill the
 * rings of both CPUs. The others fit the smallest default ring.
 */
const struct pt_part PT_PART_TABLE[PT_PARTS] = {
    {"calls", .threads = 1, .older_threads = 1, .actions = 64},
    {"threads", .threads = 4, .older_threads = 2, .actions = 32},
    {"migration", .threads = 3, .older_threads = 2, .actions = 32, .hop_period = 2,
     .wants_kernel = true},
    {"wrap", .threads = 3, .older_threads = 2, .actions = 256, .hop_period = 16,
     .ring_bytes = 32 * KIB},
    {"freeze", .threads = 2, .older_threads = 1, .actions = 48, .has_trigger = true,
     .wants_kernel = true},
};

enum workload_pipe {
    PIPE_NEWS,        /* to the recorder: an older thread is at the gate, or all is done */
    PIPE_GATE,        /* from it */
    PIPE_SECOND_GATE, /* likewise */
    PIPE_JOIN,        /* to the first thread, from each other one at its end */
    PIPES
};

/* Shared with the process, which has it at the same address. */
struct workload_memory {
    struct known_thread threads[WORKLOAD_THREAD_LIMIT];
    struct known_action actions[WORKLOAD_THREAD_LIMIT][ACTION_LIMIT];
    cpu_set_t cpu_sets[2];
    struct timespec nap;
    uint8_t byte;
    _Alignas(16) uint8_t stacks[WORKLOAD_THREAD_LIMIT][STACK_BYTES];
};

struct pt_workload {
    const struct pt_part *part;
    struct workload_memory *memory;
    int pipes[PIPES][2];
    size_t cpus[2];
    uint32_t opened_gates;
    pid_t pid; /* or 0 */
};

/* The first and the last that we may use, which on a hybrid CPU are of different kinds. */
static bool choose_cpus(size_t cpus[2])
{
    cpu_set_t allowed = {0};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    cpus[0] = cpus[1] = 0;
    for (size_t cpu = 0, count = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        cpus[0] = count++ ? cpus[0] : cpu;
        cpus[1] = cpu;
    }
    return cpus[0] != cpus[1];
}

bool workload_can_migrate(void)
{
    size_t cpus[2];
    return choose_cpus(cpus);
}

static struct known_action *add(struct pt_workload *workload, uint32_t index, uint64_t syscall,
                                uint64_t first, uint64_t second, uint64_t third)
{
    struct known_thread *thread = &workload->memory->threads[index];
    const uint32_t number = (uint32_t)(thread->end - thread->first);
    *thread->end = (struct known_action){
        .syscall = syscall,
        .args = {first, second, third},
        .levels = number == DEEP_ACTION ? DEEP_LEVELS : 1 + number % 3,
        .label = index << LABEL_THREAD_SHIFT | number % (1 << LABEL_THREAD_SHIFT),
        .callee = KNOWN_SYMBOLS[KNOWN_LEAF].start};
    return thread->end++;
}

static void add_transfer(struct pt_workload *workload, uint32_t index, uint64_t syscall,
                         enum workload_pipe pipe)
{
    add(workload, index, syscall, (uint64_t)workload->pipes[pipe][syscall == SYS_write],
        (uintptr_t)&workload->memory->byte, 1);
}

static void add_move(struct pt_workload *workload, uint32_t index, uint32_t side)
{
    add(workload, index, SYS_sched_setaffinity, 0, sizeof(cpu_set_t),
        (uintptr_t)&workload->memory->cpu_sets[side % 2]);
}

static void add_births(struct pt_workload *workload, uint32_t from, uint32_t to)
{
    for (uint32_t child = from; child < to; child++)
        add(workload, 0, SYS_getppid, 0, 0, 0)->child = &workload->memory->threads[child];
}

/* Naps keep the threads going while the freeze is under way. No thread moves then. */
static void add_work(struct pt_workload *workload, uint32_t index, uint32_t number)
{
    const struct pt_part *part = workload->part;
    if (part->hop_period && number % part->hop_period == 0)
        add_move(workload, index, index + number / part->hop_period);
    else if (!part->has_trigger)
        add(workload, index, part->threads > 1 && number % 2 ? SYS_sched_yield : SYS_getppid, 0, 0,
            0);
    else if (!number)
        add_move(workload, index, index);
    else if (!index && number == part->actions / 2)
        add(workload, index, SYS_getuid, 0, 0, 0)->callee = KNOWN_SYMBOLS[KNOWN_TRIGGER].start;
    else
        add(workload, index, SYS_nanosleep, (uintptr_t)&workload->memory->nap, 0, 0);
}

static void plan_thread(struct pt_workload *workload, uint32_t index)
{
    const struct pt_part *part = workload->part;
    struct workload_memory *memory = workload->memory;
    memory->threads[index] = (struct known_thread){
        .mark = (uint32_t)(part - PT_PART_TABLE) * WORKLOAD_THREAD_LIMIT + index,
        .first = memory->actions[index],
        .end = memory->actions[index],
        .stack_top = index ? memory->stacks[index] + STACK_BYTES : NULL};
    if (!index) {
        add_move(workload, 0, 0);
        add_births(workload, 1, part->older_threads);
    }
    if (index < part->older_threads) {
        add_transfer(workload, index, SYS_write, PIPE_NEWS);
        add_transfer(workload, index, SYS_read, PIPE_GATE);
    }
    if (!index)
        add_births(workload, part->older_threads, part->threads);
    for (uint32_t number = 0; number < part->actions; number++)
        add_work(workload, index, number);
    if (part->has_trigger)
        add_transfer(workload, index, SYS_read, PIPE_SECOND_GATE);
    for (uint32_t number = 0; part->has_trigger && number < LATE_ACTIONS; number++)
        add(workload, index, SYS_getppid, 0, 0, 0);
    if (index) {
        add_transfer(workload, index, SYS_write, PIPE_JOIN);
        return;
    }
    for (uint32_t other = 1; other < part->threads; other++)
        add_transfer(workload, 0, SYS_read, PIPE_JOIN);
    add_transfer(workload, 0, SYS_write, PIPE_NEWS);
    add_transfer(workload, 0, SYS_read, PIPE_SECOND_GATE);
}

static int cannot_start(struct error *error)
{
    return error_set(error, errno,
                     "cannot start the workload (%s); raise `ulimit -n` and `ulimit -u`",
                     strerror(errno));
}

/* Call workload_free either way. */
static int plan(const struct pt_part *part, struct pt_workload **out, struct error *error)
{
    struct pt_workload *workload = *out = xcalloc(1, sizeof(*workload));
    workload->part = part;
    memset(workload->pipes, -1, sizeof(workload->pipes));
    struct workload_memory *memory =
        mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        out_of_memory();
    workload->memory = memory;
    for (size_t i = 0; i < PIPES; i++)
        if (pipe2(workload->pipes[i], O_CLOEXEC) != 0)
            return cannot_start(error);
    choose_cpus(workload->cpus);
    for (size_t side = 0; side < 2; side++)
        CPU_SET(workload->cpus[side], &memory->cpu_sets[side]);
    memory->nap.tv_nsec = NAP_NS;
    for (uint32_t index = 0; index < part->threads; index++)
        plan_thread(workload, index);
    return 0;
}

static void close_end(int *fd)
{
    close_if_open(*fd);
    *fd = -1;
}

/* The gates open for good when their last writer goes, so the process does not outlive us. */
static void *run_first_thread(void *context)
{
    struct pt_workload *workload = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    close_end(&workload->pipes[PIPE_GATE][1]);
    close_end(&workload->pipes[PIPE_SECOND_GATE][1]);
    known_thread(&workload->memory->threads[0]);
    return NULL;
}

static bool has_news(const struct pt_workload *workload, uint64_t timeout_ns)
{
    struct pollfd news = {.fd = workload_done_fd(workload), .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&news, 1, (int)(timeout_ns / NS_PER_MS))) > 0 &&
           news.revents & POLLIN;
}

int workload_wait(const struct pt_workload *workload, uint64_t timeout_ns, struct error *error)
{
    if (has_news(workload, timeout_ns))
        return 0;
    return error_set(error, ETIMEDOUT,
                     "the workload was killed, or could not start its threads or get a CPU; raise "
                     "`ulimit -u`, or try when the machine is quieter");
}

int workload_start(const struct pt_part *part, struct pt_workload **out, struct error *error)
{
    struct pt_workload *workload;
    int result = plan(part, &workload, error);
    const pid_t pid = result ? 0 : fork();
    if (pid < 0)
        result = cannot_start(error);
    if (!result && !pid) {
        run_first_thread(workload);
        _exit(0);
    }
    workload->pid = result ? 0 : pid;
    close_end(&workload->pipes[PIPE_NEWS][1]);
    for (uint32_t i = 0; !result && i < part->older_threads; i++) {
        uint8_t byte;
        result = workload_wait(workload, WORKLOAD_PATIENCE_NS, error);
        if (!result && read(workload_done_fd(workload), &byte, 1) != 1)
            result = cannot_start(error);
    }
    if (result)
        workload_free(workload);
    else
        *out = workload;
    return result;
}

void workload_free(struct pt_workload *workload)
{
    if (!workload)
        return;
    if (workload->pid) {
        kill(workload->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(workload->pid, NULL, 0));
    }
    for (size_t i = 0; i < PIPES; i++) {
        close_end(&workload->pipes[i][0]);
        close_end(&workload->pipes[i][1]);
    }
    munmap(workload->memory, sizeof(*workload->memory));
    free(workload);
}

void workload_tids(const struct pt_workload *workload, uint32_t tids[WORKLOAD_THREAD_LIMIT])
{
    for (size_t i = 0; i < WORKLOAD_THREAD_LIMIT; i++)
        tids[i] = i ? workload->memory->threads[i].tid : (uint32_t)workload->pid;
}

/* We hold the reading end too, and the pipe has room, so the write cannot fail. */
void workload_open_gate(struct pt_workload *workload)
{
    const bool is_second = workload->opened_gates++;
    const uint8_t bytes[WORKLOAD_THREAD_LIMIT] = {0};
    write_all(workload->pipes[is_second ? PIPE_SECOND_GATE : PIPE_GATE][1], bytes,
              is_second ? workload->part->threads : workload->part->older_threads);
}

int workload_done_fd(const struct pt_workload *workload)
{
    return workload->pipes[PIPE_NEWS][0];
}

static void put_call(struct buffer *text, uint64_t depth, enum known_function function)
{
    buffer_printf(text, "call %" PRIu64 " %s\n", depth, KNOWN_SYMBOLS[function].name);
}

static void put_syscall(struct buffer *text, bool kernel, uint32_t depth, uint64_t number)
{
    char scratch[SYSCALL_NAME_BYTES];
    if (kernel)
        buffer_printf(text, "syscall %" PRIu32 " %s\n", depth,
                      syscall_name(ABI_X86_64, (uint32_t)number, scratch));
}

/* Recording starts before the gate opens, and may stop once a thread has said that it is done. */
static void put_effect(const struct pt_workload *workload, const struct known_action *action,
                       struct buffer *text)
{
    if (action->syscall == SYS_sched_setaffinity)
        buffer_printf(text, "cpu %zu\n",
                      workload->cpus[action->args[2] != (uintptr_t)workload->memory->cpu_sets]);
    else if (action->syscall == SYS_write)
        buffer_printf(text, "optional\n");
    else if (action->syscall == SYS_read &&
             action->args[0] == (uint64_t)workload->pipes[PIPE_GATE][0])
        buffer_printf(text, "required\n");
    else if (action->syscall == SYS_getuid)
        buffer_printf(text, "trigger\n");
}

static void put_action(const struct pt_workload *workload, const struct known_action *action,
                       bool kernel, struct buffer *text)
{
    put_syscall(text, kernel, 0, SYS_clock_gettime);
    const struct timespec began = action->began;
    if (began.tv_sec)
        buffer_printf(text, "time %" PRIu64 "\n",
                      (uint64_t)began.tv_sec * NS_PER_S + (uint64_t)began.tv_nsec);
    put_call(text, 0, KNOWN_ACTION);
    put_call(text, 1, KNOWN_SYSCALL);
    put_syscall(text, kernel, 2, action->syscall);
    put_effect(workload, action, text);
    put_call(text, 2, KNOWN_LEAF);
    put_call(text, 1,
             action->callee == KNOWN_SYMBOLS[KNOWN_LEAF].start ? KNOWN_LEAF : KNOWN_TRIGGER);
    for (uint64_t level = 1; level <= action->levels; level++)
        put_call(text, level, KNOWN_RECURSION);
    put_call(text, 1, KNOWN_TAIL_CALL);
    put_call(text, 1, KNOWN_LEAF);
    put_call(text, 1, KNOWN_LABEL);
    for (uint32_t bit = 0; bit < KNOWN_LABEL_BITS; bit++)
        put_call(text, 2, action->label >> bit & 1 ? KNOWN_ONE : KNOWN_ZERO);
    if (action->child)
        put_syscall(text, kernel, 0, SYS_clone);
}

void workload_write_answer(const struct pt_workload *workload, bool kernel, struct buffer *text)
{
    const struct pt_part *part = workload->part;
    if (part->ring_bytes)
        buffer_printf(text, "wraps\n");
    for (uint32_t index = 0; index < part->threads; index++) {
        const struct known_thread *thread = &workload->memory->threads[index];
        buffer_printf(text, "thread %" PRIu32 "\ncpu %zu\n%s\n", WORKLOAD_FIRST_TID + index,
                      workload->cpus[0], index < part->older_threads ? "optional" : "required");
        for (const struct known_action *action = thread->first; action < thread->end; action++)
            put_action(workload, action, kernel, text);
    }
}

/*
 * A generator takes one script from each thread, and that must have got to its end. Stepping is
 * slow, so all is planned before the first mark.
 */
int workload_rehearse(struct error *error)
{
    struct pt_workload *workloads[PT_PARTS] = {0};
    int result = 0;
    for (size_t i = 0; !result && i < PT_PARTS; i++)
        result = plan(&PT_PART_TABLE[i], &workloads[i], error);
    for (size_t i = 0; !result && i < PT_PARTS; i++) {
        pthread_t first;
        if (thread_start(&first, run_first_thread, workloads[i]))
            pthread_join(first, NULL);
        else
            result = cannot_start(error);
        for (size_t index = 1; !result && index < PT_PART_TABLE[i].threads; index++)
            while (tgkill(getpid(), (pid_t)workloads[i]->memory->threads[index].tid, 0) == 0)
                usleep(1000);
    }
    for (size_t i = 0; i < PT_PARTS; i++)
        workload_free(workloads[i]);
    return result;
}
