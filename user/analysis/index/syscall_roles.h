/* What a system call may wait for. */
#pragma once

#include "model/model.h"

/* Flags: `read` may wait for a file or for a message. */
enum syscall_role {
    ROLE_FILE = 1 << 0,     /* may touch a file or a block device */
    ROLE_SYNC = 1 << 1,     /* waits for nothing but storage */
    ROLE_LOCK = 1 << 2,     /* takes a lock */
    ROLE_POLL = 1 << 3,     /* asks for the next piece of work */
    ROLE_POLL_ONE = 1 << 4, /* polls one descriptor, as a read with a timeout does */
    ROLE_TIMER = 1 << 5,    /* lets time pass */
    ROLE_RECEIVE = 1 << 6,
    ROLE_SEND = 1 << 7,
    ROLE_ACCEPT = 1 << 8,
    ROLE_CONNECT = 1 << 9,
    ROLE_FUTEX_WAIT = 1 << 10,
    ROLE_FUTEX_WAKE = 1 << 11,
    ROLE_SPAWN = 1 << 12, /* may wait for the child's exec, as vfork does */
    ROLE_ZERO_IS_TIMEOUT = 1 << 13,
    ROLE_EXEC = 1 << 14,
};

#define ROLE_NUMBERS 512

/* Remembers each number's roles. Zero-initialised is empty. */
struct syscall_roles {
    uint32_t by_number[ABI_I386 + 1][ROLE_NUMBERS];
};

/* enum syscall_role flags; none for NULL. */
uint32_t syscall_roles_of(struct syscall_roles *known, const struct syscall *call);
/* The call's result says that its time ran out. */
bool syscall_timed_out(uint32_t roles, const struct syscall *call);
