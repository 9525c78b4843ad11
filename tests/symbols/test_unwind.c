/* Unwinds this process's own stacks, and compares them with glibc's backtrace(). */
#include "symbols/unwind/unwind.h"

#include "base/map.h"
#include "tests/record/tracker_rig.h"

#include <execinfo.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#define FRAME_LIMIT 128
#define TRAP_FLAG 0x100
#define OWN_FRAME __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

/* A moment of a thread, and what backtrace() saw from the interrupted instruction on. */
struct snapshot {
    struct stack_copy stack;
    uint64_t truth[FRAME_LIMIT];
    size_t truth_count;
};

/* Signal handlers take no context. */
static struct {
    uint64_t stack_top;
    VEC(struct snapshot) snapshots;
    uint64_t trampoline;
} seen;

__attribute__((no_sanitize("address"))) static void *copy_stack(uint64_t sp, size_t size_bytes)
{
    uint64_t *copy = xmalloc(size_bytes);
    for (size_t i = 0; i < size_bytes / sizeof(*copy); i++)
        copy[i] = ((const volatile uint64_t *)sp)[i];
    return copy;
}

/* NOLINTBEGIN(bugprone-signal-handler): traps come only where the tests put them. */
static void take_snapshot(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
    static const int places[UNWIND_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    struct snapshot *snapshot = vec_add(&seen.snapshots);
    *snapshot = (struct snapshot){.stack.registers.valid = UNWIND_ALL_REGISTERS};
    uint64_t *values = snapshot->stack.registers.values;
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        values[i] = (uint64_t)((ucontext_t *)context)->uc_mcontext.gregs[places[i]];
    snapshot->stack.size_bytes = seen.stack_top - values[UNWIND_SP];
    snapshot->stack.bytes = copy_stack(values[UNWIND_SP], snapshot->stack.size_bytes);

    void *frames[FRAME_LIMIT];
    const int count = backtrace(frames, FRAME_LIMIT);
    for (int i = 0; i < count; i++)
        if (snapshot->truth_count || (uint64_t)frames[i] == values[UNWIND_IP])
            snapshot->truth[snapshot->truth_count++] = (uint64_t)frames[i];
    seen.trampoline = (uint64_t)__builtin_return_address(0);
}
/* NOLINTEND(bugprone-signal-handler) */

static void note_stack_top(void)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size_bytes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom, &size_bytes);
    pthread_attr_destroy(&attributes);
    seen.stack_top = (uint64_t)bottom + size_bytes;
}

static int set_up(void **state)
{
    void *frame;
    backtrace(&frame, 1); /* loads libgcc */
    note_stack_top();
    *state = rig_new();
    return sigaction(
        SIGTRAP, &(struct sigaction){.sa_sigaction = take_snapshot, .sa_flags = SA_SIGINFO}, NULL);
}

static int tear_down(void **state)
{
    vec_foreach(snapshot, &seen.snapshots)
        free((void *)snapshot->stack.bytes);
    vec_fini(&seen.snapshots);
    rig_free(*state);
    return 0;
}

static struct unwind_result unwind_copy(const struct rig *rig, const struct stack_copy *stack,
                                        struct location *frames, size_t capacity)
{
    const struct thread_stack taken = {
        .pid = (uint32_t)getpid(), .time_ns = clock_now_ns(), .copy = stack};
    return code_tracker_unwind(rig->tracker, &taken, frames, capacity);
}

static void expect_backtraces(const struct rig *rig)
{
    assert_true(seen.snapshots.count > 0);
    const uint64_t entry = seen.snapshots.items[0].truth[seen.snapshots.items[0].truth_count - 1];
    vec_foreach(snapshot, &seen.snapshots) {
        struct location frames[FRAME_LIMIT];
        const struct unwind_result result = unwind_copy(rig, &snapshot->stack, frames, FRAME_LIMIT);
        /* gcc's rules are wrong for the last instructions of a realigned frame, for glibc too. */
        assert_int_equal(result.end == UNWIND_REACHED_ENTRY,
                         snapshot->truth[snapshot->truth_count - 1] == entry);
        assert_int_equal(result.count, snapshot->truth_count);
        for (size_t i = 0; i < result.count; i++) {
            const bool exact = !i || snapshot->truth[i] == seen.trampoline ||
                               snapshot->truth[i - 1] == seen.trampoline;
            const struct location wanted = rig_locate(rig, getpid(), snapshot->truth[i] - !exact);
            assert_int_equal(frames[i].module, wanted.module);
            assert_int_equal(frames[i].offset, wanted.offset);
        }
    }
}

static bool was_interrupted_in(const struct rig *rig, const char *module, uint32_t flags)
{
    vec_foreach(snapshot, &seen.snapshots) {
        const struct function *function =
            rig_function(rig, rig_locate(rig, getpid(), snapshot->truth[0]));
        if (strcmp(function->module, module) == 0 && (function->flags & flags) == flags)
            return true;
    }
    return false;
}

static OWN_FRAME void trap(void)
{
    __asm__ volatile("int3; nop" ::: "memory");
}

static OWN_FRAME void recurse(uint32_t depth)
{
    if (depth)
        recurse(depth - 1);
    else
        trap();
    STAY();
}

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* gcc describes a frame that is both realigned and of variable size by expressions. */
static OWN_FRAME void with_odd_frame(size_t size_bytes)
{
    _Alignas(64) char aligned[64];
    __asm__ volatile("" ::"r"(aligned), "r"(alloca(size_bytes)) : "memory");
    const int numbers[] = {1, 2, 3};
    size_t count = ARRAY_SIZE(numbers);
    assert_non_null(lfind(&numbers[2], numbers, &count, sizeof(int), compare_numbers));
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC, &resolution);
}

static OWN_FRAME void flip_single_stepping(void)
{
    __asm__ volatile("pushfq; .cfi_adjust_cfa_offset 8; xorq %0, (%%rsp);"
                     "popfq; .cfi_adjust_cfa_offset -8" ::"i"(TRAP_FLAG)
                     : "memory", "cc");
}

static void every_instruction_unwinds_as_in_glibc(void **state)
{
    flip_single_stepping();
    with_odd_frame(seen.stack_top % 7 + 100);
    flip_single_stepping();
    expect_backtraces(*state);
    code_tracker_save(((struct rig *)*state)->tracker, false);
    assert_true(was_interrupted_in(*state, "test_unwind", FUNCTION_PLT));
    assert_true(was_interrupted_in(*state, "ld-linux-x86-64.so.2", 0));
    assert_true(was_interrupted_in(*state, "[vdso]", 0));
}

static void trap_in_handler(int signal)
{
    (void)signal;
    recurse(2);
}

static void a_signal_handler_unwinds_into_what_it_interrupted(void **state)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = trap_in_handler}, NULL);
    raise(SIGUSR1);
    expect_backtraces(*state);
}

static void *thread_main(void *unused)
{
    note_stack_top();
    recurse(30);
    return unused;
}

static void a_thread_unwinds_to_its_entry(void **state)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, thread_main, NULL), 0);
    pthread_join(thread, NULL);
    expect_backtraces(*state);
}

static void a_cut_stack_says_why_it_ends(void **state)
{
    recurse(20);
    struct stack_copy stack = seen.snapshots.items[0].stack;
    struct location whole[FRAME_LIMIT], frames[FRAME_LIMIT];
    const size_t depth = unwind_copy(*state, &stack, whole, FRAME_LIMIT).count;
    assert_int_equal(unwind_copy(*state, &stack, frames, depth).end, UNWIND_REACHED_ENTRY);
    assert_int_equal(unwind_copy(*state, &stack, frames, depth - 1).end, UNWIND_TOO_DEEP);
    for (stack.size_bytes = 0; stack.size_bytes < 300; stack.size_bytes++) {
        const struct unwind_result result = unwind_copy(*state, &stack, frames, FRAME_LIMIT);
        assert_int_equal(result.end, UNWIND_COPY_ENDED);
        assert_int_equal(frames[result.count - 1].offset, whole[result.count - 1].offset);
    }
}

static OWN_FRAME void call_generated_code(void (*code)(void (*)(void)))
{
    code(trap);
    STAY();
}

static void generated_code_is_crossed_by_its_frame_pointer(void **state)
{
    struct rig *rig = *state;
    /* push %rbp; mov %rsp,%rbp; sub $32,%rsp; call *%rdi; leave; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x83,
                                   0xec, 0x20, 0xff, 0xd7, 0xc9, 0xc3};
    rig_locate(rig, getpid(), (uint64_t)trap); /* no news of the mapping will come */
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    call_generated_code((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)));
    struct location frames[FRAME_LIMIT];
    const struct unwind_result result =
        unwind_copy(rig, &seen.snapshots.items[0].stack, frames, FRAME_LIMIT);
    munmap(page, 4096);
    assert_int_equal(result.end, UNWIND_REACHED_ENTRY);
    assert_int_equal(frames[1].offset, (uint64_t)page + 9);
    assert_string_equal(rig_function(rig, frames[1])->module, "[jit]");
    assert_non_null(strstr(rig_function(rig, frames[2])->name, "call_generated_code"));
    assert_string_equal(rig_function(rig, frames[result.count - 1])->name, "_start");
}

static void a_trampoline_is_crossed_without_a_frame_pointer(void **state)
{
    struct rig *rig = *state;
    /* push %rbp; mov $1,%ebp; call *%rdi; pop %rbp; ret */
    static const uint8_t code[] = {0x55, 0xbd, 1, 0, 0, 0, 0xff, 0xd7, 0x5d, 0xc3};
    rig_locate(rig, getpid(), (uint64_t)trap);
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    call_generated_code((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)));
    struct location frames[FRAME_LIMIT];
    assert_true(unwind_copy(rig, &seen.snapshots.items[0].stack, frames, FRAME_LIMIT).count > 2);
    munmap(page, 4096);
    assert_non_null(strstr(rig_function(rig, frames[2])->name, "call_generated_code"));
}

static void a_scrambled_stack_gives_only_mapped_code(void **state)
{
    recurse(20);
    const struct stack_copy *stack = &seen.snapshots.items[0].stack;
    uint64_t *words = (uint64_t *)stack->bytes;
    const size_t count = stack->size_bytes / sizeof(*words);
    for (uint64_t round = 0; round < 20000; round++) {
        words[hash_u64(round) % min_u64(count, 100)] = words[hash_u64(~round) % count] + round % 3;
        struct location frames[FRAME_LIMIT];
        const struct unwind_result result = unwind_copy(*state, stack, frames, FRAME_LIMIT);
        assert_in_range(result.count, 1, FRAME_LIMIT);
        assert_int_not_equal(frames[result.count - 1].module, 0);
    }
}

#define unwind_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        unwind_test(every_instruction_unwinds_as_in_glibc),
        unwind_test(a_signal_handler_unwinds_into_what_it_interrupted),
        unwind_test(a_thread_unwinds_to_its_entry),
        unwind_test(a_cut_stack_says_why_it_ends),
        unwind_test(generated_code_is_crossed_by_its_frame_pointer),
        unwind_test(a_trampoline_is_crossed_without_a_frame_pointer),
        unwind_test(a_scrambled_stack_gives_only_mapped_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
