#include "runtimes/frames.h"

#include "runtimes/runtime.h"

static const char *const modules[] = {"libjvm.so", NULL};

static bool is_housekeeping(const struct stack *stack)
{
    return frames_are_only_in(stack, modules);
}

const struct runtime_frames jvm_frames = {
    .module = "[jvm]",
    .locks = (const char *const[]){"ObjectMonitor::enter", NULL},
    .conditions = (const char *const[]){"ObjectMonitor::wait", NULL},
    .is_housekeeping = is_housekeeping,
};
