#include "runtimes/native_names.h"

#include "runtimes/runtime.h"

#include <stdlib.h>
#include <string.h>

static bool is_standard_path(const char *path)
{
    static const char *const roots[] = {"std::",      "core::",      "alloc::",     "__gnu_cxx::",
                                        "lock_api::", "hashbrown::", "parking_lot", NULL};
    return starts_with_any(path, roots);
}

/* Rust writes a method as `<Type>::name` or `<Type as Trait>::name`. */
bool name_is_standard_library(const char *name)
{
    static const char *const modifiers[] = {"mut ", "const ", "dyn ", NULL};
    if (*name != '<')
        return is_standard_path(name);
    const char *type = name + strspn(name, "<&*");
    if (starts_with_any(type, modifiers))
        type = strchr(type, ' ') + 1;
    if (type[strcspn(type, ":<>[( ")] == ':')
        return is_standard_path(type);
    /* A primitive, a slice or a type's parameter belongs to nobody, so the trait decides. */
    const char *trait = strstr(type, " as ");
    return trait ? is_standard_path(trait + strlen(" as ")) : strstr(type, ">::") != NULL;
}

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, *(const char *const *)entry);
}

bool name_is_of_static_libc(const char *name)
{
    /* Sorted. musl's `sccp` makes the syscalls at which a thread can be cancelled. */
    static const char *const names[] = {"accept",
                                        "accept4",
                                        "clock_nanosleep",
                                        "clone",
                                        "clone3",
                                        "connect",
                                        "epoll_pwait",
                                        "epoll_wait",
                                        "fcntl",
                                        "fdatasync",
                                        "flock",
                                        "fsync",
                                        "libc_start_main_stage2",
                                        "nanosleep",
                                        "open",
                                        "poll",
                                        "ppoll",
                                        "pread",
                                        "pselect",
                                        "pwrite",
                                        "read",
                                        "readv",
                                        "recv",
                                        "recvfrom",
                                        "recvmsg",
                                        "sccp",
                                        "select",
                                        "sem_timedwait",
                                        "sem_wait",
                                        "send",
                                        "sendmsg",
                                        "sendto",
                                        "sleep",
                                        "start_thread",
                                        "syscall",
                                        "usleep",
                                        "wait4",
                                        "waitpid",
                                        "write",
                                        "writev"};
    return bsearch(name, names, ARRAY_SIZE(names), sizeof(*names), compare_name) != NULL;
}
