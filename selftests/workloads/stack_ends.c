// flags: -fomit-frame-pointer
/* Spins under each kind of outermost frame, and in stacks that cannot be unwound to theirs. */
#include "selftests/workloads/workload.h"

#include <signal.h>

#define SPINNER(name)                    \
    static VISIBLE void name(int unused) \
    {                                    \
        (void)unused;                    \
        spin_ns(60 * MS * slowdown());   \
        __asm__ volatile("nop");         \
    }

SPINNER(whole_in_loader)
SPINNER(whole_in_main)
SPINNER(whole_in_thread)
SPINNER(whole_in_handler)
SPINNER(whole_in_thread_handler)
SPINNER(whole_in_code_without_rules)
SPINNER(on_signal_stack)
SPINNER(cut_by_depth)
SPINNER(cut_by_large_frame)
SPINNER(cut_by_missing_rules)

__attribute__((section(".preinit_array"), used)) static void (*const early)(int) = whole_in_loader;

/* Calls its argument, with neither unwind rules nor a frame pointer. */
void call_without_rules(void (*function)(int));
__asm__(".text\n.type call_without_rules, @function\ncall_without_rules:\n"
        "push %rbp; mov $1, %ebp; call *%rdi; pop %rbp; ret\n"
        ".size call_without_rules, . - call_without_rules");

/* The same, and its code does not show the size of its frame. */
void call_from_hidden_frame(void (*function)(int));
__asm__(".text\n.type call_from_hidden_frame, @function\ncall_from_hidden_frame:\n"
        "push %rbp; mov $17, %ebp; dec %ebp; sub %rbp, %rsp; call *%rdi\n"
        "add %rbp, %rsp; pop %rbp; ret\n"
        ".size call_from_hidden_frame, . - call_from_hidden_frame");

static void handle(void (*handler)(int), int flags)
{
    MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) ==
         0);
    raise(SIGUSR1);
}

static void *thread_main(void *unused)
{
    whole_in_thread(0);
    handle(whole_in_thread_handler, 0);
    return unused;
}

static VISIBLE void descend(uint32_t depth)
{
    if (depth)
        descend(depth - 1);
    else
        cut_by_depth(0);
    __asm__ volatile("nop");
}

static VISIBLE void fill_large_frame(void)
{
    char room[512 << 10];
    memset(room, 1, sizeof(room));
    cut_by_large_frame(0);
    __asm__ volatile("" : : "r"(room) : "memory");
}

int main(void)
{
    static char signal_stack[64 << 10];
    whole_in_main(0);
    MUST(pthread_join(start_thread(thread_main, NULL), NULL) == 0);
    handle(whole_in_handler, 0);
    MUST(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)}, NULL) ==
         0);
    handle(on_signal_stack, SA_ONSTACK);
    descend(1500);
    fill_large_frame();
    call_without_rules(whole_in_code_without_rules);
    call_from_hidden_frame(cut_by_missing_rules);
    return 0;
}
