#include "doctor/known_calls.h"

#include <sched.h>
#include <stddef.h>
#include <sys/syscall.h>

_Static_assert(offsetof(struct known_action, levels) == 32 &&
                   offsetof(struct known_action, began) == 64 &&
                   sizeof(struct known_action) == 80 &&
                   offsetof(struct known_thread, stack_top) == 24,
               "the assembly has these offsets");

#define TEXT(value) #value
#define VALUE(macro) TEXT(macro)
#define NUMBER(macro) "$" VALUE(macro)
#define THREAD_FLAGS                                                                    \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
     CLONE_PARENT_SETTID)

#define LABEL(name) ".p2align 4\n.globl " name "\n" name ":\n"
#define FUNCTION(name, body) \
    LABEL(name) " endbr64\n" body ".type " name ", @function\n.size " name ", . - " name "\n"
#define SYSCALL(number) " mov " NUMBER(number) ", %eax\n syscall\n"
/* A gettid with an argument that tells a generator of PT where to begin and end its replay. */
#define BRACKET " mov $0x50544d00, %edi\n add 4(%r12), %edi\n" SYSCALL(SYS_gettid)

/* %r12 is the thread, and %rbx its action. */
// clang-format off
__asm__(".pushsection .text\n"
    FUNCTION("known_thread",
        " push %rbx\n push %r12\n mov %rdi, %r12\n"
        "1:" BRACKET " mov 8(%r12), %rbx\n"
        "2: mov " NUMBER(CLOCK_MONOTONIC) ", %edi\n lea 64(%rbx), %rsi\n" SYSCALL(SYS_clock_gettime)
        " call known_action\n"
        " mov 56(%rbx), %rdx\n test %rdx, %rdx\n jz 3f\n"
        " mov " NUMBER(THREAD_FLAGS) ", %edi\n mov 24(%rdx), %rsi\n" SYSCALL(SYS_clone)
        " test %rax, %rax\n cmovz %rdx, %r12\n jz 1b\n"
        "3: add $80, %rbx\n cmp 16(%r12), %rbx\n jne 2b\n"
        BRACKET
        " cmpq $0, 24(%r12)\n jnz 4f\n pop %r12\n pop %rbx\n ret\n"
        "4: xor %edi, %edi\n" SYSCALL(SYS_exit))
    FUNCTION("known_action",
        " call known_syscall\n"
        " call *48(%rbx)\n"
        " mov 32(%rbx), %edi\n call known_recursion\n"
        " call known_tail_call\n"
        " call known_label\n ret\n")
    FUNCTION("known_syscall",
        " mov (%rbx), %rax\n mov 8(%rbx), %rdi\n mov 16(%rbx), %rsi\n mov 24(%rbx), %rdx\n"
        " syscall\n call known_leaf\n ret\n")
    FUNCTION("known_recursion", " dec %edi\n jz 1f\n call known_recursion\n1: ret\n")
    FUNCTION("known_tail_call", " jmp known_leaf\n")
    FUNCTION("known_label",
        " mov 40(%rbx), %edx\n lea known_zero(%rip), %rsi\n lea known_one(%rip), %rdi\n"
        ".rept " VALUE(KNOWN_LABEL_BITS) "\n mov %rsi, %rax\n shr %edx\n cmovc %rdi, %rax\n call *%rax\n.endr\n"
        " ret\n")
    FUNCTION("known_zero", " ret\n")
    FUNCTION("known_one", " ret\n")
    FUNCTION("known_trigger", " ret\n")
    FUNCTION("known_leaf", " ret\n")
    LABEL("known_end")
    ".popsection\n");
// clang-format on

/* Declared as bytes, since C cannot turn a function's address into that of its code. */
#define CODE(name) extern const uint8_t name##_code[] __asm__(#name)
CODE(known_action);
CODE(known_syscall);
CODE(known_recursion);
CODE(known_tail_call);
CODE(known_label);
CODE(known_zero);
CODE(known_one);
CODE(known_trigger);
CODE(known_leaf);
CODE(known_end);
CODE(known_thread);

const struct known_symbol KNOWN_SYMBOLS[KNOWN_FUNCTIONS + 1] = {
    [KNOWN_THREAD] = {"known_thread", known_thread_code},
    [KNOWN_ACTION] = {"known_action", known_action_code},
    [KNOWN_SYSCALL] = {"known_syscall", known_syscall_code},
    [KNOWN_RECURSION] = {"known_recursion", known_recursion_code},
    [KNOWN_TAIL_CALL] = {"known_tail_call", known_tail_call_code},
    [KNOWN_LABEL] = {"known_label", known_label_code},
    [KNOWN_ZERO] = {"known_zero", known_zero_code},
    [KNOWN_ONE] = {"known_one", known_one_code},
    [KNOWN_TRIGGER] = {"known_trigger", known_trigger_code},
    [KNOWN_LEAF] = {"known_leaf", known_leaf_code},
    [KNOWN_FUNCTIONS] = {NULL, known_end_code},
};
