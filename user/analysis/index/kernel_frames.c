#include "analysis/index/kernel_frames.h"

/* The function that decides to wait lies this near to the scheduler. */
#define WAIT_DEPTH 12

const struct stack *kernel_wait_frame(const struct stack *kernel)
{
    static const char *const scheduler[] = {"schedule",           "bpf_",
                                            "__traceiter",        "perf_trace",
                                            "finish_task_switch", "__switch_to",
                                            "bit_wait_io",        "wait_for_completion",
                                            "__wait_on_bit",      "out_of_line_wait",
                                            "wait_for_common",    NULL};
    for (; kernel; kernel = kernel->caller)
        if (!(kernel->function->flags & FUNCTION_UNNAMED) && !stack_find(kernel, 1, scheduler))
            return kernel;
    return NULL;
}

const char *kernel_wait_function(const struct stack *kernel)
{
    const struct stack *frame = kernel_wait_frame(kernel);
    return frame ? frame->function->name : NULL;
}

bool kernel_takes_lock(const struct stack *kernel)
{
    static const char *const locks[] = {"mutex_lock",
                                        "rwsem_",
                                        "rt_mutex_slowlock",
                                        "rtlock_slowlock",
                                        "__down",
                                        "futex_lock_pi",
                                        "fcntl_setlk",
                                        "locks_lock_inode_wait",
                                        "__lock_sock",
                                        "wait_transaction_",
                                        "__vma_start_",
                                        "__vma_enter_locked",
                                        NULL};
    return stack_find(kernel, WAIT_DEPTH, locks) != NULL;
}

bool kernel_serves_events(const struct stack *kernel)
{
    static const char *const calls[] = {"sys_epoll_",     "sys_poll",           "sys_ppoll",
                                        "sys_select",     "sys_pselect",        "sys_accept",
                                        "sock_read_iter", "sock_write_iter",    "sys_send",
                                        "sys_recv",       "sys_io_uring_enter", NULL};
    return stack_find(kernel, UINT32_MAX, calls) != NULL;
}

bool kernel_is_in_fault(const struct stack *kernel)
{
    static const char *const faults[] = {"page_fault",           "handle_mm_fault",
                                         "do_user_addr_fault",   "try_to_free_",
                                         "try_to_compact_pages", NULL};
    return stack_find(kernel, UINT32_MAX, faults) != NULL;
}

bool kernel_waits_for_io(const struct stack *kernel)
{
    static const char *const waits[] = {
        "io_schedule",    "jbd2_log_wait_commit",   "submit_bio_wait", "xlog_wait",
        "xlog_cil_force", "wb_wait_for_completion", "rpc_wait_bit",    NULL};
    return stack_find(kernel, UINT32_MAX, waits) != NULL;
}
