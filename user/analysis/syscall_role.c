#include "analysis/syscall_role.h"

#include "arch/x86_64/syscall.h"

#include <stdio.h>
#include <string.h>

/* Calls whose role depends on their second argument. */
enum {
    ROLE_FCNTL = ROLE_TIMER + 1,
    ROLE_FUTEX,
};

/* Linux's numbers, whatever machine reads the recording. */
enum {
    FCNTL_SETLKW = 7,
    FCNTL_SETLKW64 = 14,
    FCNTL_OFD_SETLKW = 38,
    FUTEX_OP_LOCK_PI = 6,
    FUTEX_OP_LOCK_PI2 = 13,
    FUTEX_OP_MASK = 0x7f,
};

static uint32_t role_by_name(const struct syscall *call)
{
    static const char *const names[] = {
        [ROLE_OTHER] = "",
        [ROLE_FILE] = " read write pread64 pwrite64 readv writev preadv pwritev preadv2 pwritev2"
                      " open openat openat2 creat close stat lstat fstat newfstatat statx access"
                      " faccessat faccessat2 getdents getdents64 lseek truncate ftruncate fallocate"
                      " rename renameat renameat2 unlink unlinkat mkdir mkdirat rmdir link linkat"
                      " symlink symlinkat readlink readlinkat chmod fchmod fchmodat chown fchown"
                      " fchownat utimensat getxattr fgetxattr setxattr fsetxattr sendfile splice"
                      " copy_file_range readahead fadvise64 io_submit ",
        [ROLE_SYNC] = " fsync fdatasync sync syncfs sync_file_range msync ",
        [ROLE_LOCK] = " flock ",
        [ROLE_POLL] = (" epoll_wait epoll_pwait epoll_pwait2 poll ppoll select pselect6 accept"
                       " accept4 io_getevents io_pgetevents io_uring_enter "),
        [ROLE_TIMER] = " nanosleep clock_nanosleep clock_nanosleep_time64 pause ",
        [ROLE_FCNTL] = " fcntl fcntl64 ",
        [ROLE_FUTEX] = " futex futex_time64 ",
    };
    char scratch[SYSCALL_NAME_BYTES], word[2 * SYSCALL_NAME_BYTES];
    snprintf(word, sizeof(word), " %s ", syscall_name(call->abi, call->number, scratch));
    for (uint32_t role = 0; role < ARRAY_SIZE(names); role++)
        if (strstr(names[role], word))
            return role;
    return ROLE_OTHER;
}

enum syscall_role syscall_role(struct map *known, const struct syscall *call)
{
    if (!call)
        return ROLE_OTHER;
    const uint64_t key = (uint64_t)call->abi << 32 | call->number;
    if (!map_get(known, key))
        map_set(known, key, role_by_name(call) + 1);
    const uint64_t role = map_get(known, key) - 1;
    const uint32_t command = (uint32_t)call->args[1], operation = command & FUTEX_OP_MASK;
    if (role == ROLE_FCNTL)
        return command == FCNTL_SETLKW || command == FCNTL_SETLKW64 || command == FCNTL_OFD_SETLKW
                   ? ROLE_LOCK
                   : ROLE_OTHER;
    if (role == ROLE_FUTEX)
        return operation == FUTEX_OP_LOCK_PI || operation == FUTEX_OP_LOCK_PI2 ? ROLE_LOCK
                                                                               : ROLE_OTHER;
    return (enum syscall_role)role;
}
