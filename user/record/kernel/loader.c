#include "record/kernel/loader.h"

#include "arch/x86_64/syscall.h"
#include "base/alloc.h"
#include "base/kernel_pages.h"
#include "record/kernel/refusals.h"
#include "record/kernel/relocation_btf.h"
#include "record/kernel/skeletons.h"
#include "record/perf/proc.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define TIMER_DEVICE_PATH "/sys/devices/system/clockevents/clockevent0/current_device"
#define TRACEPOINT_SECTION "tp_btf/"
/* About what the maps of fixed size take. */
#define OTHER_MAPS_BYTES (10 * MIB)
#define DEBUG_HINT "set HYBRIDTRACE_DEBUG=1 to see libbpf's log"

static bool may_trace(void)
{
    return has_capability(CAP_SYS_ADMIN) ||
           (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

int bpf_check_privileges(struct error *error)
{
    if (may_trace())
        return refuse_in_lockdown("--kernel", error);
    return error_set(error, EPERM,
                     "--kernel needs root, or CAP_BPF and CAP_PERFMON; run it with sudo, or leave "
                     "--kernel out to trace user space alone");
}

/* Parsing the BTF takes milliseconds, which only a real-time kernel needs to spend. */
static int check_ring_lock(const char *option, struct error *error)
{
    struct utsname kernel = {0};
    uname(&kernel);
    struct btf *btf = strstr(kernel.version, "PREEMPT_RT") ? btf__parse_raw(BTF_PATH) : NULL;
    const int result = btf ? refuse_sleeping_ring_lock(btf, option, error) : 0;
    btf__free(btf);
    return result;
}

int bpf_check_btf(struct error *error)
{
    if (access(BTF_PATH, R_OK) == 0)
        return check_ring_lock("--kernel", error);
    return error_set(error, errno,
                     "--kernel needs the kernel's BTF, but " BTF_PATH " cannot be read (%s); mount "
                     "sysfs and use a kernel built with CONFIG_DEBUG_INFO_BTF=y, or leave --kernel "
                     "out",
                     strerror(errno));
}

static PRINTF_LIKE(2, 0) int print_libbpf(enum libbpf_print_level level, const char *format,
                                          va_list args)
{
    return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

struct tracepoint_type {
    const char *name;
    int32_t arg_count; /* without the leading context pointer */
};

/* Their names point into the BTF, whose types are so many that they are gone through only once. */
struct tracepoints {
    VEC(struct tracepoint_type) list;
};

static struct tracepoints list_tracepoints(const struct btf *btf)
{
    static const char prefix[] = "btf_trace_";
    struct tracepoints found = {0};
    const __u32 count = btf__type_cnt(btf);
    for (__u32 id = 1; id < count; id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = btf_is_typedef(type) ? btf__name_by_offset(btf, type->name_off) : NULL;
        if (!name || strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        const struct btf_type *function =
            btf__type_by_id(btf, btf__type_by_id(btf, type->type)->type);
        *vec_add(&found.list) =
            (struct tracepoint_type){name + strlen(prefix), btf_vlen(function) - 1};
    }
    return found;
}

/* -1 if the kernel has no such tracepoint. */
static int32_t tracepoint_arg_count(const struct tracepoints *known, const char *tracepoint)
{
    vec_foreach(type, &known->list)
        if (strcmp(type->name, tracepoint) == 0)
            return type->arg_count;
    return -1;
}

static void fit_disks_to_kernel(struct kernel_bpf *skeleton, const struct tracepoints *known)
{
    struct kernel_settings *settings = &skeleton->rodata->settings;
    settings->getrq_has_queue = tracepoint_arg_count(known, "block_getrq") > 1;
    settings->rq_issue_has_queue = tracepoint_arg_count(known, "block_rq_issue") > 1;
    settings->dirty_pause_has_levels = tracepoint_arg_count(known, "balance_dirty_pages") > 8;
    char dirty_bytes[32];
    proc_read_text("/proc/sys/vm/dirty_bytes", dirty_bytes, sizeof(dirty_bytes));
    settings->has_dirty_bytes = strtoull(dirty_bytes, NULL, 10) != 0;
    const bool has_folios = tracepoint_arg_count(known, "writeback_dirty_folio") >= 0;
    bpf_program__set_autoload(skeleton->progs.on_dirty_folio, has_folios);
    bpf_program__set_autoload(skeleton->progs.on_dirty_page, !has_folios);
}

static void fit_sockets_to_kernel(struct kernel_bpf *skeleton, const struct tracepoints *known,
                                  const struct notifier *notifier)
{
    struct kernel_settings *settings = &skeleton->rodata->settings;
    const bool has_tracepoints = tracepoint_arg_count(known, "sock_send_length") >= 0 &&
                                 tracepoint_arg_count(known, "sk_data_ready") >= 0;
    if (settings->follows_sockets && settings->waits_only && !has_tracepoints) {
        if (settings->infers_requests)
            notify(notifier,
                   "no requests, as --syscalls waits sees sockets only from Linux 6.3 on; "
                   "use --syscalls all");
        settings->follows_sockets = false;
    }
    const bool follows = settings->follows_sockets;
    settings->has_socket_tracepoints = has_tracepoints;
    bpf_program__set_autoload(skeleton->progs.on_data_ready, follows && has_tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_receive, follows && has_tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_send, follows && has_tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_tcp_segment, follows && !has_tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_retransmit, follows);
    if (!follows)
        bpf_map__set_max_entries(skeleton->maps.sockets, 1);
}

/* See on_hrtimer_entry. */
static void fit_timers_to_machine(struct kernel_bpf *skeleton)
{
    char device[64];
    proc_read_text(TIMER_DEVICE_PATH, device, sizeof(device));
    const bool is_local_apic = strncmp(device, "lapic", strlen("lapic")) == 0;
    bpf_program__set_autoload(skeleton->progs.on_local_timer_entry, is_local_apic);
    bpf_program__set_autoload(skeleton->progs.on_local_timer_exit, is_local_apic);
    bpf_program__set_autoload(skeleton->progs.on_timer_poll, is_local_apic);
    bpf_program__set_autoload(skeleton->progs.on_hrtimer_entry, !is_local_apic);
    bpf_program__set_autoload(skeleton->progs.on_hrtimer_exit, !is_local_apic);
    bpf_program__set_autoload(skeleton->progs.on_hrtimer_poll, !is_local_apic);
}

/* A missing tracepoint costs only what its program would have recorded. */
static void fit_to_kernel(struct kernel_bpf *skeleton, const struct btf *btf,
                          const struct notifier *notifier)
{
    struct tracepoints known = list_tracepoints(btf);
    skeleton->rodata->settings.switch_has_state = tracepoint_arg_count(&known, "sched_switch") >= 4;
    const bool sees_resume = bpf_program__autoload(skeleton->progs.on_resume) &&
                             tracepoint_arg_count(&known, "sched_exit_tp") >= 0;
    skeleton->rodata->settings.sees_resume = sees_resume;
    bpf_program__set_autoload(skeleton->progs.on_resume, sees_resume);
    fit_timers_to_machine(skeleton);
    fit_disks_to_kernel(skeleton, &known);
    fit_sockets_to_kernel(skeleton, &known, notifier);

    struct bpf_program *program = NULL;
    while ((program = bpf_object__next_program(skeleton->obj, program))) {
        const char *section = bpf_program__section_name(program);
        if (strncmp(section, TRACEPOINT_SECTION, strlen(TRACEPOINT_SECTION)) != 0)
            continue;
        const char *tracepoint = section + strlen(TRACEPOINT_SECTION);
        if (bpf_program__autoload(program) && tracepoint_arg_count(&known, tracepoint) < 0) {
            notify(notifier, "this kernel has no %s tracepoint, so those events are left out",
                   tracepoint);
            bpf_program__set_autoload(program, false);
        }
    }
    vec_fini(&known.list);
}

static int configure_common(struct common_settings *settings, uint64_t message_ring_bytes,
                            struct error *error)
{
    struct stat pid_namespace;
    if (stat("/proc/self/ns/pid", &pid_namespace) != 0)
        return error_set(error, errno, "cannot read /proc/self/ns/pid (%s); mount /proc",
                         strerror(errno));
    settings->pid_namespace = (__u32)pid_namespace.st_ino;
    settings->tracer_pid = (__u32)getpid();
    settings->message_ring_bytes = message_ring_bytes;
    return 0;
}

static int configure(struct kernel_bpf *skeleton, const struct btf *btf,
                     const struct bpf_load_options *options, struct error *error)
{
    struct kernel_settings *settings = &skeleton->rodata->settings;
    *settings = options->settings;
    const int result =
        configure_common(&skeleton->rodata->common_settings, options->message_ring_bytes, error);
    if (result)
        return result;
    for (uint32_t number = 0; number < SYSCALL_TABLE_SIZE; number++) {
        const struct syscall_info *info = syscall_info(ABI_X86_64, number);
        settings->syscall_arg_counts[number] = (__u8)(info ? info->arg_count : SYSCALL_ARGS);
        settings->syscall_takes_fd[number] =
            info && info->arg_count && strcmp(info->args[0].name, "fd") == 0;
    }
    bpf_program__set_autoload(skeleton->progs.on_signal, settings->crash_trigger.threshold_ns);
    bpf_program__set_autoload(skeleton->progs.on_cgroup_move,
                              settings->scope == KERNEL_SCOPE_CGROUP);
    bpf_program__set_autoload(skeleton->progs.on_syscall_enter, !settings->waits_only);
    bpf_program__set_autoload(skeleton->progs.on_syscall_exit, !settings->waits_only);
    bpf_program__set_autoload(skeleton->progs.on_resume,
                              (settings->waits_only && settings->wait_stacks) ||
                                  (settings->follows_sockets && settings->other_stacks));
    fit_to_kernel(skeleton, btf, options->notifier);
    return 0;
}

static void *map_array(const struct bpf_map *map, int protection, size_t *size_bytes)
{
    *size_bytes = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
    void *memory = mmap(NULL, *size_bytes, protection, MAP_SHARED, bpf_map__fd(map), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static int load_failure(int code, struct error *error)
{
    if (code == ENOMEM)
        return error_set(error, code,
                         "no memory for the BPF rings; pass a smaller --buffer-size, or raise the "
                         "cgroup's memory limit");
    if (code == EPERM)
        return error_set(error, code,
                         "the kernel does not let us load BPF programs; run as root in the first "
                         "user namespace, outside lockdown and any seccomp filter on bpf(); before "
                         "Linux 5.11, also raise `ulimit -l`");
    return error_set(
        error, code,
        "the kernel refused our BPF programs (%s); it may predate Linux 5.10, or be in "
        "lockdown; " DEBUG_HINT,
        strerror(code));
}

/* A descriptor, or a negative errno. */
static int open_relocation_btf(const struct btf *btf)
{
    struct kernel_bpf *skeleton = kernel_bpf__open();
    const int fd = skeleton ? relocation_btf_open(btf, bpf_object__btf(skeleton->obj)) : -errno;
    kernel_bpf__destroy(skeleton);
    return fd;
}

static int load_skeleton(struct loaded_bpf *loaded, const struct btf *btf,
                         const struct bpf_object_open_opts *open_options,
                         const struct bpf_load_options *options, struct error *error)
{
    const int cpu_count = libbpf_num_possible_cpus();
    if (cpu_count <= 0)
        return error_set(error, -cpu_count, "cannot count the CPUs; mount sysfs at /sys");
    struct kernel_bpf *skeleton = loaded->skeleton = kernel_bpf__open_opts(open_options);
    if (!skeleton)
        return load_failure(errno, error);
    int result = configure(skeleton, btf, options, error);
    if (result)
        return result;

    struct cpu_rings *rings = &loaded->rings;
    rings->cpu_count = (uint32_t)cpu_count;
    loaded->plan.ring_bytes = options->ring_bytes;
    proc_list_online_cpus(&loaded->plan.online_cpus);
    bpf_map__set_max_entries(skeleton->maps.cpu_states, rings->cpu_count);
    ring_pieces_size_table(skeleton->maps.ring_pieces,
                           cpu_rings_segment_count(rings->cpu_count, &loaded->plan));
    bpf_map__set_max_entries(skeleton->maps.messages, (__u32)options->message_ring_bytes);
    if (options->settings.wait_stacks || options->settings.sample_targets)
        bpf_map__set_max_entries(skeleton->maps.stack_scratches,
                                 SCRATCHES_PER_CPU * (__u32)loaded->plan.online_cpus.count);
    kernel_pages_warm(options->message_ring_bytes + OTHER_MAPS_BYTES);
    result = shared_load_run(&loaded->shares, skeleton, open_options);
    return result ? load_failure(-result, error) : 0;
}

static int load_programs(struct loaded_bpf *loaded, const struct bpf_load_options *options,
                         struct error *error)
{
    struct btf *btf = btf__parse_raw(BTF_PATH);
    if (!btf)
        return error_set(error, errno, "cannot parse " BTF_PATH " (%s); " DEBUG_HINT,
                         strerror(errno));
    /* Without that file, as under a limit on the size of files, libbpf reads the kernel's. */
    const int fd = open_relocation_btf(btf);
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .btf_custom_path = fd >= 0 ? path : NULL);
    const int result = load_skeleton(loaded, btf, &open_options, options, error);
    if (fd >= 0)
        close(fd);
    btf__free(btf);
    return result;
}

/* A CPU that comes online later has none, and its stacks count as lost. */
static void hand_out_scratches(const struct loaded_bpf *loaded)
{
    const struct id_list *online = &loaded->plan.online_cpus;
    for (uint32_t cpu = 0; cpu < loaded->rings.cpu_count; cpu++) {
        size_t rank = 0;
        while (rank < online->count && online->items[rank] != cpu)
            rank++;
        loaded->rings.cpus[cpu].first_scratch = SCRATCHES_PER_CPU * rank;
    }
}

int bpf_load(struct loaded_bpf *loaded, const struct bpf_load_options *options, struct error *error)
{
    libbpf_set_print(getenv("HYBRIDTRACE_DEBUG") ? print_libbpf : NULL);
    int result = bpf_check_privileges(error);
    if (result || (result = bpf_check_btf(error)) ||
        (result = load_programs(loaded, options, error)))
        return result;

    struct kernel_bpf *skeleton = loaded->skeleton;
    struct cpu_rings *rings = &loaded->rings;
    rings->cpus =
        map_array(skeleton->maps.cpu_states, PROT_READ | PROT_WRITE, &loaded->cpu_states_bytes);
    if (!rings->cpus)
        return load_failure(errno, error);
    if ((result = ring_pieces_init(&loaded->pieces, skeleton->maps.ring_pieces)))
        return load_failure(-result, error);
    rings->segments = (const void *)loaded->pieces.memory;
    cpu_rings_lay_out(rings, &loaded->plan);
    hand_out_scratches(loaded);

    if ((result = kernel_bpf__attach(skeleton)))
        return error_set(error, -result, "cannot attach our BPF programs (%s); " DEBUG_HINT,
                         strerror(-result));
    return 0;
}

int bpf_open_uprobe_skeleton(struct uprobe_bpf **out, const char *option,
                             uint64_t message_ring_bytes, struct error *error)
{
    if (!may_trace())
        return error_set(error, EPERM, "%s needs root; run it with sudo, or leave %s out", option,
                         option);
    if (access(BTF_PATH, R_OK) != 0)
        return error_set(error, errno,
                         "%s needs " BTF_PATH
                         " (%s); mount sysfs and use a kernel built with CONFIG_DEBUG_INFO_BTF=y",
                         option, strerror(errno));
    libbpf_set_print(getenv("HYBRIDTRACE_DEBUG") ? print_libbpf : NULL);
    int result = refuse_in_lockdown(option, error);
    if (result || (result = check_ring_lock(option, error)))
        return result;
    struct uprobe_bpf *skeleton = *out = uprobe_bpf__open();
    if (!skeleton)
        return load_failure(errno, error);
    for (struct bpf_map *each = NULL; (each = bpf_object__next_map(skeleton->obj, each));)
        bpf_map__set_autocreate(each, bpf_map__is_internal(each) ||
                                          each == skeleton->maps.messages ||
                                          each == skeleton->maps.probed_marks);
    bpf_map__set_max_entries(skeleton->maps.messages, (__u32)message_ring_bytes);
    kernel_pages_warm(message_ring_bytes);
    return configure_common(&skeleton->rodata->common_settings, message_ring_bytes, error);
}

volatile uint8_t *bpf_map_probed_marks(const struct uprobe_bpf *skeleton)
{
    size_t size_bytes;
    return map_array(skeleton->maps.probed_marks, PROT_READ | PROT_WRITE, &size_bytes);
}

int bpf_attach_to_perf_event(struct loaded_bpf *loaded, struct bpf_program *program,
                             const struct perf_event_attr *attr)
{
    for (uint32_t cpu = 0; cpu < loaded->rings.cpu_count; cpu++) {
        const int fd = (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0 && errno == ENODEV)
            continue; /* offline */
        if (fd < 0)
            return -errno;
        struct bpf_link *link = bpf_program__attach_perf_event(program, fd);
        if (!link) {
            const int code = errno;
            close(fd);
            return -code;
        }
        *vec_add(&loaded->links) = link;
    }
    return 0;
}

int bpf_run_iterator(const struct bpf_link *link)
{
    const int fd = bpf_iter_create(bpf_link__fd(link));
    if (fd < 0)
        return fd;
    char nothing[64];
    ssize_t result;
    while ((result = read(fd, nothing, sizeof(nothing))) > 0 ||
           (result < 0 && (errno == EAGAIN || errno == EINTR))) {
    }
    const int code = result < 0 ? -errno : 0;
    close(fd);
    return code;
}

void bpf_unload(struct loaded_bpf *loaded)
{
    vec_foreach(link, &loaded->links)
        bpf_link__destroy(*link);
    vec_fini(&loaded->links);
    if (loaded->rings.cpus)
        munmap(loaded->rings.cpus, loaded->cpu_states_bytes);
    cpu_rings_fini(&loaded->rings);
    vec_fini(&loaded->plan.online_cpus);
    ring_pieces_fini(&loaded->pieces);
    kernel_bpf__destroy(loaded->skeleton);
    shared_load_fini(&loaded->shares);
    *loaded = (struct loaded_bpf){0};
}
