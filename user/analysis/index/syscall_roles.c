#include "analysis/index/syscall_roles.h"

#include "arch/x86_64/syscall.h"

#include <stdio.h>
#include <string.h>

/* Kept in the table alone: calls whose roles depend on their arguments. */
enum {
    IS_FCNTL = 1 << 20,
    IS_FUTEX = 1 << 21,
    IS_POLL = 1 << 22,
    IS_SELECT = 1 << 23,
    IS_LOOKED_UP = 1 << 24,
};

/* Linux's numbers, whatever machine reads the recording. */
enum {
    FCNTL_SETLKW = 7,
    FCNTL_SETLKW64 = 14,
    FCNTL_OFD_SETLKW = 38,
    FUTEX_OP_WAIT = 0,
    FUTEX_OP_LOCK_PI = 6,
    FUTEX_OP_WAIT_BITSET = 9,
    FUTEX_OP_WAIT_REQUEUE_PI = 11,
    FUTEX_OP_LOCK_PI2 = 13,
    FUTEX_OP_MASK = 0x7f,
    ERROR_TIMED_OUT = 110,
    X32_BIT = 1 << 30,
};

static const struct {
    uint32_t roles;
    const char *names;
} by_name[] = {
    {ROLE_FILE, " read write pread64 pwrite64 readv writev preadv pwritev preadv2 pwritev2 open"
                " openat openat2 creat close stat lstat fstat newfstatat statx access faccessat"
                " faccessat2 getdents getdents64 lseek truncate ftruncate fallocate rename renameat"
                " renameat2 unlink unlinkat mkdir mkdirat rmdir link linkat symlink symlinkat"
                " readlink readlinkat chmod fchmod fchmodat chown fchown fchownat utimensat"
                " getxattr fgetxattr setxattr fsetxattr sendfile splice copy_file_range readahead"
                " fadvise64 io_submit "},
    {ROLE_SYNC, " fsync fdatasync sync syncfs sync_file_range msync "},
    {ROLE_LOCK, " flock "},
    {ROLE_POLL, " epoll_wait epoll_pwait epoll_pwait2 poll ppoll select pselect6 accept accept4"
                " io_getevents io_pgetevents io_uring_enter "},
    {ROLE_TIMER, " nanosleep clock_nanosleep clock_nanosleep_time64 pause "},
    {ROLE_RECEIVE, " read readv recvfrom recvmsg recvmmsg "},
    {ROLE_SEND, " write writev sendto sendmsg sendmmsg sendfile "},
    {ROLE_ACCEPT, " accept accept4 "},
    {ROLE_CONNECT, " connect "},
    {ROLE_EXEC, " execve execveat "},
    {ROLE_SPAWN, " vfork clone clone3 "},
    {ROLE_ZERO_IS_TIMEOUT,
     " nanosleep clock_nanosleep clock_nanosleep_time64 epoll_wait epoll_pwait"
     " epoll_pwait2 poll ppoll select pselect6 "},
    {IS_FCNTL, " fcntl fcntl64 "},
    {IS_FUTEX, " futex futex_time64 "},
    {IS_POLL, " poll ppoll "},
    {IS_SELECT, " select pselect6 "},
};

static uint32_t look_up(enum syscall_abi abi, uint32_t number)
{
    char scratch[SYSCALL_NAME_BYTES], word[2 * SYSCALL_NAME_BYTES];
    snprintf(word, sizeof(word), " %s ", syscall_name(abi, number, scratch));
    uint32_t roles = IS_LOOKED_UP;
    for (size_t i = 0; i < ARRAY_SIZE(by_name); i++)
        roles |= strstr(by_name[i].names, word) ? by_name[i].roles : 0;
    return roles;
}

static uint32_t futex_role(uint32_t operation)
{
    if (operation == FUTEX_OP_LOCK_PI || operation == FUTEX_OP_LOCK_PI2)
        return ROLE_LOCK | ROLE_FUTEX_WAIT;
    return operation == FUTEX_OP_WAIT || operation == FUTEX_OP_WAIT_BITSET ||
                   operation == FUTEX_OP_WAIT_REQUEUE_PI
               ? ROLE_FUTEX_WAIT
               : ROLE_FUTEX_WAKE;
}

uint32_t syscall_roles_of(struct syscall_roles *known, const struct syscall *call)
{
    const uint32_t number = call ? call->number & ~(uint32_t)X32_BIT : ROLE_NUMBERS;
    if (number >= ROLE_NUMBERS || call->abi > ABI_I386)
        return 0;
    uint32_t *roles = &known->by_number[call->abi][number];
    if (!*roles)
        *roles = look_up(call->abi, number);
    const uint32_t second = (uint32_t)call->args[1];
    if (*roles & IS_FCNTL)
        return second == FCNTL_SETLKW || second == FCNTL_SETLKW64 || second == FCNTL_OFD_SETLKW
                   ? ROLE_LOCK
                   : 0;
    if (*roles & IS_FUTEX)
        return futex_role(second & FUTEX_OP_MASK);
    /* With no descriptors it only sleeps, as time.sleep does before Python 3.11. */
    if (*roles & IS_SELECT && !call->args[0] && !(call->flags & SYSCALL_OPEN_START))
        return ROLE_TIMER | ROLE_ZERO_IS_TIMEOUT;
    return (*roles & (IS_FCNTL - 1)) | (*roles & IS_POLL && second == 1 ? ROLE_POLL_ONE : 0);
}

bool syscall_timed_out(uint32_t roles, const struct syscall *call)
{
    if (!call || call->flags & SYSCALL_UNFINISHED)
        return false;
    if (roles & ROLE_FUTEX_WAIT)
        return call->result == -ERROR_TIMED_OUT;
    return roles & ROLE_ZERO_IS_TIMEOUT && !call->result;
}
