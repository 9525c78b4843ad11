/*
 * Every cause: its tag, and its name, which is also that of the file with its rules.
 * Where several fit, the first row decides.
 */
CAUSE(STOPPED, stopped)
CAUSE(THROTTLED, throttled)
CAUSE(PAGE_FAULTS, page_faults)
CAUSE(INTERRUPTS, interrupts)
CAUSE(DISK_IO, disk_io)
CAUSE(GIL, gil)
CAUSE(RUNTIME_PAUSE, runtime_pause)
CAUSE(LOCK_WAIT, lock_wait)
CAUSE(KERNEL_WAIT, kernel_wait)
CAUSE(TRACER, tracer)
CAUSE(RT_PREEMPTION, rt_preemption)
CAUSE(CPU_CONTENTION, cpu_contention)
CAUSE(WAKEUP_LATENCY, wakeup_latency)
CAUSE(TIMER, timer)
CAUSE(REMOTE, remote)
CAUSE(WAKER_DELAYED, waker_delayed)
CAUSE(RUNNING, running)
CAUSE(QUEUED, queued)
CAUSE(IDLE, idle)
CAUSE(UNKNOWN, unknown)
