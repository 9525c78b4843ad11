/*
 * Times the symbols module.
 *
 *   symbol_times load FILE...        each file's first name, without and with its line
 *   symbol_times unwind COMMAND...   stacks of the command's main thread, taken by ptrace
 */
#include "base/safe_open.h"
#include "record/code/tracker.h"
#include "trace/clock.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD_RUNS 5
#define STACKS 2000
#define FRAME_LIMIT 256
#define COPY_BYTES (64 * KIB)

static double ms_since(uint64_t start_ns)
{
    return (double)(clock_now_ns() - start_ns) / (double)NS_PER_MS;
}

/* The fastest of several runs. */
static double load_ms(const char *path, uint64_t offset, bool without_lines)
{
    double best_ms = 0;
    for (int run = 0; run < LOAD_RUNS; run++) {
        struct function_table *functions = function_table_new();
        struct module_set *set =
            module_set_new(functions, &(struct module_set_options){.without_lines = without_lines});
        const uint32_t id = module_set_add(set, &(struct module_identity){.path = path});
        const uint64_t start_ns = clock_now_ns();
        module_function_at(module_set_get(set, id), offset);
        const double ms = ms_since(start_ns);
        best_ms = run && best_ms < ms ? best_ms : ms;
        module_set_free(set);
        function_table_free(functions);
    }
    return best_ms;
}

static int time_loads(char **paths)
{
    for (; *paths; paths++) {
        struct elf_file *file = elf_file_open(open_regular_file(OWN_ROOT, *paths));
        if (!file || !file->segments.count || **paths != '/') {
            fprintf(stderr, "%s is not the absolute path of a program or library\n", *paths);
            return 1;
        }
        const struct code_segment *code = vec_last(&file->segments);
        const uint64_t offset = code->offset + code->size_bytes / 2;
        printf("%s: %.1f ms, with lines %.1f ms\n", *paths, load_ms(*paths, offset, true),
               load_ms(*paths, offset, false));
        elf_file_close(file);
    }
    return 0;
}

static bool copy_stack(pid_t pid, void *bytes, struct stack_copy *stack)
{
    int status;
    struct user_regs_struct r;
    if (ptrace(PTRACE_INTERRUPT, pid, 0, 0) || waitpid(pid, &status, 0) < 0 ||
        ptrace(PTRACE_GETREGS, pid, 0, &r))
        return false;
    const ssize_t got = process_vm_readv(pid, &(struct iovec){bytes, COPY_BYTES}, 1,
                                         &(struct iovec){(void *)r.rsp, COPY_BYTES}, 1, 0);
    *stack = (struct stack_copy){{{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                   r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                                  UNWIND_ALL_REGISTERS},
                                 bytes,
                                 got > 0 ? (size_t)got : 0,
                                 NULL};
    return ptrace(PTRACE_CONT, pid, 0, (long)(status >> 16 ? 0 : WSTOPSIG(status))) == 0;
}

static void time_stacks(struct code_tracker *tracker, pid_t pid)
{
    void *bytes = xmalloc(COPY_BYTES);
    double ms = 0;
    uint32_t stacks = 0, whole = 0;
    size_t frame_count = 0;
    for (struct stack_copy stack; stacks < STACKS && copy_stack(pid, bytes, &stack); stacks++) {
        struct location frames[FRAME_LIMIT];
        const uint64_t now_ns = clock_now_ns();
        const struct unwind_result result = code_tracker_unwind(
            tracker,
            &(struct thread_stack){.pid = (uint32_t)pid, .time_ns = now_ns, .copy = &stack}, frames,
            FRAME_LIMIT);
        ms += ms_since(now_ns);
        whole += result.end == UNWIND_REACHED_ENTRY;
        frame_count += result.count;
        usleep(500);
    }
    if (stacks)
        printf("%u stacks of %.1f frames, %.1f%% whole, %.1f us each\n", stacks,
               (double)frame_count / stacks, 100.0 * whole / stacks, 1000 * ms / stacks);
    free(bytes);
}

static int time_unwinding(char **command)
{
    const pid_t pid = fork();
    if (!pid)
        _exit(execvp(command[0], command));
    usleep(300000);
    if (pid < 0 || ptrace(PTRACE_SEIZE, pid, 0, 0)) {
        perror(command[0]);
        return 1;
    }
    struct capture_writer *capture = capture_writer_new(open("/dev/null", O_WRONLY), "/dev/null");
    struct code_tracker *tracker = code_tracker_new(capture, NULL);
    uint64_t start_ns = clock_now_ns();
    code_tracker_follow(tracker, (uint32_t)pid);
    printf("follow: %.1f ms\n", ms_since(start_ns));
    time_stacks(tracker, pid);
    if (waitpid(pid, NULL, WNOHANG) == 0)
        kill(pid, SIGKILL);
    for (int with_code = 0; with_code < 2; with_code++) {
        start_ns = clock_now_ns();
        code_tracker_save(tracker, with_code);
        printf("save %s: %.0f ms\n", with_code ? "all symbols and code" : "names",
               ms_since(start_ns));
    }
    code_tracker_free(tracker);
    capture_writer_free(capture);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "load") == 0)
        return time_loads(argv + 2);
    if (argc > 2 && strcmp(argv[1], "unwind") == 0)
        return time_unwinding(argv + 2);
    fputs("usage: symbol_times load FILE... | unwind COMMAND...\n", stderr);
    return 2;
}
