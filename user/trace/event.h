/*
 * The one vocabulary of events: the recorder writes them, every input produces them, and the
 * model is built from them. Times are on the recording's clock. Ids are those of the tracer's PID
 * namespace; 0 is a CPU's idle task.
 */
#pragma once

#include "trace/location.h"
#include "trace/stack.h"

/* Added to the root-namespace id of a task that the tracer's namespace cannot see. */
#define FOREIGN_ID_BASE (UINT32_C(1) << 30)
#define CPU_UNKNOWN UINT16_MAX
#define CPU_LIMIT 4096
#define SYSCALL_ARGS 4
/* For an interrupt of which only the kind is known. */
#define CONTEXT_NUMBER_UNKNOWN UINT16_MAX

/* The numbers of these enums are stored in captures: add at the end. */
enum event_kind {
    EVENT_SYSCALL_ENTER, /* .enter */
    EVENT_SYSCALL_EXIT,  /* .exit */
    EVENT_SWITCH,        /* .sched_switch; `tid` leaves `cpu` */
    EVENT_WAKING,        /* .waking; `tid` is being woken, by something running on `cpu` */
    EVENT_WAKEUP,        /* .wakeup; `tid` is on a run queue (a new thread too) */
    EVENT_MIGRATE,       /* .wakeup; `tid` moves to another run queue */
    EVENT_TASK,          /* .task; says who `tid` is, before its first use and maybe again */
    EVENT_FORK,          /* .task; `tid` is a new thread or process */
    EVENT_EXEC,          /* .exec; `text` is the new name */
    EVENT_EXIT,          /* `tid` has begun to exit, and may still run */
    EVENT_RENAME,        /* `text` is the new name */
    EVENT_LOST,          /* .lost; events of `cpu` are missing from time_ns on */
    EVENT_SWITCH_OUT,    /* .sched_switch, `state` alone: the other side is not known */
    EVENT_SWITCH_IN,     /* `tid` starts on `cpu`: the other side is not known */
    EVENT_MAP,           /* .map; code is mapped into process `tid` */
    EVENT_SAMPLE,        /* .sample; `text` names a mark's event */
    EVENT_THROTTLE,      /* .throttle; a quota held `tid` in the wait that now ends */
    EVENT_AFFINITY, /* `text` lists the CPUs allowed to `tid` in the wait that now ends: "0-3,8" */
    EVENT_FILE,     /* `text` is the path of the file that the syscall of `tid` waited for */
    EVENT_FAULTS,   /* .burst of page faults or reclaim by `tid` */
    EVENT_INTERRUPTS, /* .burst of one interrupt on `cpu`; `text` names a device's */
    EVENT_STEAL, /* .steal; the hypervisor kept `cpu` for so long, in the sched slice that now ends
                  */
    EVENT_PROBE, /* .probe */
    EVENT_TRIGGER,  /* .trigger fired in `tid`, or in no thread if that is 0; `text`: its spec */
    EVENT_CGROUP,   /* .cgroup; `text` is its path */
    EVENT_PRIORITY, /* .priority that `tid` has from now on, while it runs on `cpu` */
    EVENT_STOP, /* .stop; why `tid` is off its CPU. STOP_FREEZER also freezes a sleeping thread */
    EVENT_THAW, /* `tid` is no longer frozen, and sleeps on */
    EVENT_SYSCALL_WAIT, /* .enter; `tid` is about to leave `cpu` within that call */
    EVENT_LIMIT,        /* .limit that has held `tid` until now */
    EVENT_WORK,         /* `text` names the work that the kworker `tid` is doing */
    /*
     * .disk; a request that `tid` submitted has completed. `text` is the disk's name. With
     * DISK_BY_KERNEL, the last names of its cgroup and its file precede that, each with a slash.
     */
    EVENT_DISK_REQUEST,
    EVENT_TITLE,      /* .title; `text` is that of process `tid` */
    EVENT_SERVICE,    /* .service; `text` is a part of it. Process `tid`, unless 0, is in it */
    EVENT_WALL_CLOCK, /* .wall_clock, from now on */
    /* .socket; `text` is its path, or the server's address, a space and the client's host. */
    EVENT_SOCKET,
    EVENT_TRANSFER,          /* .transfer; `tid` has read or written a socket */
    EVENT_RETRANSMIT,        /* .trouble, with a flow */
    EVENT_ACCEPT_QUEUE_FULL, /* .trouble, with a port */
    EVENT_REQUEST, /* .request, bounded by code, that `tid` now ends; `text` names its endpoint */
    EVENT_KINDS
};

enum thread_state {
    THREAD_UNKNOWN, /* not seen yet, or the events were lost */
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_SLEEPING,        /* S */
    THREAD_UNINTERRUPTIBLE, /* D, killable or not, and waits for an RT lock */
    THREAD_IDLE,            /* I: a kernel thread with no work */
    THREAD_STOPPED,         /* T */
    THREAD_TRACED,          /* t */
    THREAD_PARKED,          /* P */
    THREAD_FROZEN,
    THREAD_DEAD,
};

enum switch_flags {
    SWITCH_IO_WAIT = 1 << 0, /* the thread that leaves waits for I/O */
    SWITCH_REFAULT = 1 << 1, /* namely for a page that was evicted while in use */
};

/* What a CPU was executing. */
enum context_kind {
    CONTEXT_TASK,
    CONTEXT_IRQ,     /* a device's interrupt; the number is its line */
    CONTEXT_SOFTIRQ, /* the number is its vector */
    CONTEXT_TIMER,   /* the local timer's interrupt */
    CONTEXT_IPI,     /* an interrupt from another CPU, or irq_work */
    CONTEXT_UNKNOWN,
};

enum syscall_abi {
    ABI_X86_64, /* x32 calls too: their numbers have bit 30 set */
    ABI_I386,
};

enum task_flags {
    TASK_TARGET = 1 << 0,
    TASK_KERNEL_THREAD = 1 << 1,
    TASK_TRACER = 1 << 2,     /* a thread of the program that made the recording */
    TASK_WAITS_ONLY = 1 << 3, /* its syscalls come as EVENT_SYSCALL_WAIT alone */
    TASK_OUTSIDE = 1 << 4,    /* it is not in the traced cgroup now, though it may be at times */
    TASK_LAUNCHED = 1 << 5,   /* the first thread of the command that the tracer started */
};

enum lost_kind {
    LOST_KERNEL_EVENTS, /* thread states on that CPU are unknown until its next switch */
    LOST_SAMPLES,
    LOST_SIDEBAND, /* perf records: mappings, names and, without BPF, switches */
    LOST_PROBES,
    LOST_SYSCALLS,  /* entries or exits, for whole sched slices; thread states stay known */
    LOST_TRANSFERS, /* reads and writes on sockets; all else stays known */
};

enum sample_kind {
    SAMPLE_TICK, /* the thread was running here */
    SAMPLE_WAIT, /* it was here for the whole wait that starts or lasts then, and its syscall */
    SAMPLE_WAKE, /* it was here when it woke a target from a long sleep */
    SAMPLE_MARK, /* it was here at a counted event, such as a cache miss */
};

enum sample_flags {
    SAMPLE_PARTIAL = 1 << 0,  /* the user stack lacks its outermost frames */
    SAMPLE_AFTER_IO = 1 << 1, /* with TASK_WAITS_ONLY: it read or sent since its last tick */
    SAMPLE_HOLDS_GIL = 1 << 2,
};

enum stop_kind {
    STOP_SIGNAL,  /* SIGSTOP, SIGTSTP, SIGTTIN or SIGTTOU */
    STOP_PTRACE,  /* a debugger, or strace */
    STOP_FREEZER, /* its cgroup was frozen */
};

enum disk_flags {
    DISK_WRITES = 1 << 0,
    DISK_NO_DATA = 1 << 1,   /* neither a read nor a write, but such as a discard */
    DISK_FLUSHES = 1 << 2,   /* the device must first empty its cache */
    DISK_BY_KERNEL = 1 << 3, /* a kernel thread submitted it */
    DISK_WAS_HELD = 1 << 4,  /* after an I/O limit had held it back */
};

enum title_kind {
    TITLE_ARGUMENTS, /* made of its command line */
    TITLE_READ,      /* one that it set for itself, as found at some moment */
    TITLE_SAMPLED,   /* the same, taken with a stack: it holds for its stacks until the next */
};

enum probe_step {
    PROBE_ENTER,
    PROBE_LEAVE,     /* by a return or a tail call */
    PROBE_RESTART,   /* it jumps to its own entry, so the next PROBE_ENTER is no call */
    PROBE_UNWOUND,   /* a throw or longjmp has left the calls at `sp` and deeper; no function */
    PROBE_LONE_EXIT, /* of a call that began before its breakpoints were set */
};

struct event {
    uint64_t time_ns;
    uint32_t tid;
    uint16_t cpu;     /* where it happened, or CPU_UNKNOWN */
    uint8_t kind;     /* enum event_kind */
    const char *text; /* borrowed for the call that passes the event; NULL if none */
    union {
        struct {
            uint32_t number;
            uint8_t abi;          /* enum syscall_abi */
            uint8_t is_continued; /* EVENT_SYSCALL_WAIT: its last wait was in this very call */
            uint64_t args[SYSCALL_ARGS]; /* 0 beyond those that the call takes */
        } enter;
        struct {
            uint32_t number; /* UINT32_MAX after rt_sigreturn; used only if the entry is missing */
            uint8_t abi;
            int64_t result;
        } exit;
        struct {
            uint32_t next_tid;
            uint8_t state;    /* enum thread_state in which `tid` is left */
            uint8_t flags;    /* enum switch_flags */
            int16_t priority; /* the kernel's: -1 deadline, 0-99 real time, 120 nice 0 */
            int16_t next_priority;
            uint8_t next_policy; /* the kernel's SCHED_* number */
        } sched_switch;
        struct {
            uint32_t waker_tid; /* the task on `cpu`: interrupted, unless CONTEXT_TASK */
            uint8_t context;    /* enum context_kind */
            uint16_t context_number;
        } waking;
        struct {
            uint16_t target_cpu;
        } wakeup;
        struct { /* `text` is its name; a fork without one inherits it */
            uint32_t pid;
            uint32_t parent_tid; /* EVENT_FORK only */
            uint8_t flags;       /* enum task_flags */
            uint8_t state;       /* as found at attach, on or queued for `cpu`; else UNKNOWN */
            uint8_t syscall_abi;
            uint32_t syscall_plus_one; /* the call that it was found asleep in; or 0 */
            uint32_t quota_groups[2];  /* see struct thread */
            uint32_t cgroup;           /* the key of the one that names its service; or 0 */
        } task;
        struct {
            uint32_t old_tid; /* differs from `tid` when a thread other than the leader execs */
            uint32_t cgroup;  /* as in a task */
        } exec;
        struct {
            uint8_t kind;    /* enum title_kind */
            uint64_t age_ns; /* as in a sample */
        } title;
        struct {
            uint32_t cgroup; /* as in a task */
            uint8_t part;    /* enum service_part */
        } service;
        struct { /* see struct wall_setting */
            int64_t offset_ns;
            int32_t utc_offset_s;
            uint8_t has_zone;
        } wall_clock;
        struct {
            uint64_t duration_ns;
            uint64_t count;
            uint8_t what; /* enum lost_kind */
        } lost;
        struct {
            uint64_t address;
            uint64_t size_bytes;
            uint64_t offset; /* of `address` within the module */
            uint32_t module; /* see symbols/module.h */
        } map;
        struct {
            uint8_t kind;  /* enum sample_kind */
            uint8_t flags; /* enum sample_flags */
            uint16_t frame_count;
            uint16_t kernel_count;         /* the first so many frames are the kernel's */
            uint64_t age_ns;               /* the stack is that of so long before time_ns */
            const struct location *frames; /* innermost first; what a capture stores */
            const struct stack *user;      /* the same, named: what the model takes */
            const struct stack *kernel;
        } sample;
        struct {
            uint32_t group;
        } cgroup;
        struct {
            int16_t priority;
            uint8_t policy;
        } priority;
        struct {
            uint32_t by_tid; /* 0 if unknown */
            uint8_t kind;    /* enum stop_kind */
            uint8_t signal;  /* STOP_SIGNAL; 0 if unknown */
        } stop;
        struct { /* the cgroup's path is in `text`, or in an EVENT_CGROUP */
            uint32_t group;
            uint64_t throttled_ns;
            uint64_t quota_ns;
            uint64_t period_ns;
        } throttle;
        struct {             /* likewise; bpf/abi/limits.h has the enums */
            uint32_t group;  /* 0 for a limit of the whole machine */
            uint32_t device; /* the kernel's dev_t, or 0 */
            uint8_t setting; /* enum limit_setting */
            uint8_t effect;  /* enum limit_effect */
            uint64_t value;
            uint64_t age_ns; /* it took hold so long before time_ns */
        } limit;
        struct {
            uint32_t count;
            uint32_t major_count;   /* EVENT_FAULTS */
            uint32_t reclaim_count; /* likewise */
            union {
                uint32_t compaction_us; /* likewise: of busy_ns, in direct compaction */
                struct {                /* EVENT_INTERRUPTS */
                    uint16_t context_number;
                    uint8_t context; /* enum context_kind */
                };
            };
            uint64_t age_ns; /* it began so long before time_ns */
            uint64_t length_ns;
            uint64_t busy_ns;
        } burst;
        struct {
            uint32_t dirtier_tid; /* writeback: who last dirtied the file, or 0 */
            uint32_t device;      /* the kernel's dev_t */
            uint32_t size_bytes;
            uint16_t weight;   /* it stands for so many requests */
            uint8_t flags;     /* enum disk_flags */
            uint64_t age_ns;   /* of its submission */
            uint64_t queue_ns; /* from then until the driver had it */
        } disk;
        struct { /* bpf/abi/sockets.h explains these three */
            uint32_t key;
            uint32_t flow;
            uint16_t server_port;
            uint16_t client_port;
            uint8_t flags;
        } socket;
        struct {
            uint32_t key;
            uint32_t size_bytes;
            uint32_t sender_tid;
            uint8_t flags;
            uint64_t waited_ns;
        } transfer;
        struct {
            uint32_t subject;
            uint32_t length;
        } trouble;
        struct {
            uint8_t source;     /* enum request_source */
            uint32_t first_tid; /* in which it began, if that is another; else 0 */
            uint64_t age_ns;    /* of its start */
        } request;
        struct {
            uint64_t stolen_ns;
        } steal;
        struct {
            uint8_t has_indicator; /* start_tsc and value are magic_trace_stop_indicator's */
            uint64_t duration_ns;  /* of what a timed trigger measured, up to time_ns */
            uint64_t freeze_delay_ns;
            uint64_t start_tsc;
            uint64_t value; /* without the indicator, a fatal signal or 0 */
        } trigger;
        struct {
            uint8_t step; /* enum probe_step */
            uint32_t module;
            uint64_t offset;                 /* of the function */
            uint64_t sp;                     /* where its return address is */
            const struct function *function; /* the same, named: what the model takes */
            uint64_t goroutine;              /* or 0; with one, `sp` is as bpf/abi/go.h says */
        } probe;
    };
};

struct event_sink {
    void (*add)(void *context, const struct event *event);
    void *context;
};

/* Passes on the events that some bytes stand for. */
typedef void event_expander(const uint8_t *bytes, size_t size_bytes, const struct event_sink *sink);
