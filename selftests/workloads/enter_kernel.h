/* Syscalls for programs that the stand-in PMU replays. */
#pragma once

/* Inline, so that the function that makes a syscall is the one that says so. */
__attribute__((always_inline, artificial)) static inline void enter_kernel(long number, long first,
                                                                           void *second, long third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
}
