/* Names and arguments of x86 system calls, whatever machine reads the recording. */
#pragma once

#include "trace/event.h"

#define SYSCALL_NAME_BYTES 32

enum syscall_arg_type {
    ARG_INT, /* 32 bits, signed: descriptors, ids, timeouts */
    ARG_SIZE,
    ARG_HEX, /* pointers and flags */
};

struct syscall_arg {
    const char *name;
    enum syscall_arg_type type;
};

struct syscall_info {
    const char *name;
    uint32_t arg_count; /* at most SYSCALL_ARGS */
    struct syscall_arg args[SYSCALL_ARGS];
};

/* NULL for a number that we do not know. */
const struct syscall_info *syscall_info(enum syscall_abi abi, uint32_t number);
/* The name, or "syscall_N" written to `scratch`. */
const char *syscall_name(enum syscall_abi abi, uint32_t number, char scratch[SYSCALL_NAME_BYTES]);
/* -1 if that ABI has no such call. */
int32_t syscall_number(enum syscall_abi abi, const char *name);
/* "ENOENT" for -2, "interrupted" for the kernel's ERESTART codes; NULL if it is no error. */
const char *syscall_error_name(int64_t result);
