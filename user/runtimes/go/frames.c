#include "runtimes/runtime.h"

static bool is_housekeeping(const struct stack *stack)
{
    static const char *const monitor[] = {"runtime.sysmon", NULL};
    return stack_find(stack, UINT32_MAX, monitor);
}

const struct runtime_frames go_frames = {
    .module = "[go]",
    .native_names = (const char *const[]){"runtime.", "sync.", "syscall.", "internal/", NULL},
    .locks = (const char *const[]){"sync.(*Mutex).", "sync.(*RWMutex).", "runtime.lock2", NULL},
    .conditions = (const char *const[]){"sync.(*Cond)", NULL},
    .entries = (const char *const[]){"runtime.goexit", NULL},
    .is_housekeeping = is_housekeeping,
};
