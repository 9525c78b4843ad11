#include "record/kernel/triggers.h"

#include "arch/x86_64/syscall.h"
#include "bpf/abi/messages.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <kernel.skel.h>
#include <string.h>

#define WAIT_CHECK_NS (200 * NS_PER_MS)
#define WATCH_BATCH 256
#define NO_SYSCALL (RECORD_SYSCALL_I386 - 1)

_Static_assert(SYSCALL_TRIGGERS == MAX_SYSCALL_TRIGGERS, "one limit");

struct bpf_triggers {
    const struct source_context *context;
    const struct trigger_specs *specs;
    struct kernel_bpf *skeleton;
    struct ring_buffer *ring;
    uint64_t overdue_ns;
    uint64_t checked_ns;
    uint64_t unsent_count; /* that have been reported */
};

static uint32_t number_of(enum syscall_abi abi, const char *name)
{
    const int32_t number = syscall_number(abi, name);
    return number < 0 ? NO_SYSCALL : (uint32_t)number | (abi == ABI_I386 ? RECORD_SYSCALL_I386 : 0);
}

void bpf_triggers_configure(struct kernel_settings *settings, const struct trigger_specs *specs)
{
    struct trigger_setting *next_syscall = settings->syscall_triggers;
    struct trigger_setting *stall = &settings->stall_trigger;
    struct trigger_setting *request = &settings->request_trigger;
    vec_foreach(spec, &specs->list) {
        struct trigger_setting setting = {.threshold_ns = spec->threshold_ns,
                                          .index = (uint32_t)(spec - specs->list.items)};
        if (spec->kind == TRIGGER_STALL &&
            (!stall->threshold_ns || spec->threshold_ns < stall->threshold_ns))
            *stall = setting;
        if (spec->kind == TRIGGER_REQUEST &&
            (!request->threshold_ns || spec->threshold_ns < request->threshold_ns))
            *request = setting;
        if (spec->kind == TRIGGER_CRASH) {
            setting.threshold_ns = 1;
            settings->crash_trigger = setting;
        }
        if (spec->kind == TRIGGER_SYSCALL) {
            setting.number = number_of(ABI_X86_64, spec->subject);
            setting.i386_number = number_of(ABI_I386, spec->subject);
            *next_syscall++ = setting;
        }
    }
}

static int read_hit(void *context, void *data, size_t size_bytes)
{
    (void)size_bytes;
    const struct bpf_triggers *triggers = context;
    const struct trigger_message *message = data;
    const struct trigger_hit hit = {
        .spec = triggers->specs->list.items[message->index].text,
        .time_ns = message->time_ns + (uint64_t)triggers->context->clock_offset_ns,
        .duration_ns = message->duration_ns,
        .tid = message->tid,
        .value = message->signal,
    };
    alarm_raise(triggers->context->alarm, &hit);
    return 0;
}

int bpf_triggers_new(const struct source_context *context, struct loaded_bpf *loaded,
                     const struct trigger_specs *specs, uint64_t window_ns,
                     struct bpf_triggers **out, struct error *error)
{
    const int fd = bpf_map__fd(loaded->skeleton->maps.trigger_hits);
    struct bpf_triggers *triggers = xcalloc(1, sizeof(*triggers));
    *triggers = (struct bpf_triggers){.context = context,
                                      .specs = specs,
                                      .overdue_ns = window_ns / 2,
                                      .skeleton = loaded->skeleton};
    triggers->ring = ring_buffer__new(fd, read_hit, triggers, NULL);
    const int result = triggers->ring ? alarm_watch(context->alarm, fd) : -errno;
    if (result) {
        bpf_triggers_free(triggers);
        return error_set(error, -result, "cannot set up the triggers (%s); raise `ulimit -n`",
                         strerror(-result));
    }
    *out = triggers;
    return 0;
}

void bpf_triggers_free(struct bpf_triggers *triggers)
{
    if (triggers)
        ring_buffer__free(triggers->ring);
    free(triggers);
}

void bpf_triggers_set_armed(struct bpf_triggers *triggers, bool armed)
{
    __atomic_store_n(&triggers->skeleton->bss->triggers_armed, armed, __ATOMIC_SEQ_CST);
}

static void raise_if_overdue(const struct bpf_triggers *triggers,
                             const struct trigger_setting *setting, uint32_t tid,
                             uint64_t kernel_since_ns, uint64_t now_ns)
{
    const uint64_t duration_ns =
        sub_or_zero(now_ns, kernel_since_ns + (uint64_t)triggers->context->clock_offset_ns);
    if (!setting->threshold_ns || !kernel_since_ns ||
        duration_ns < max_u64(setting->threshold_ns, triggers->overdue_ns) ||
        !alarm_is_newly_overdue(triggers->context->alarm, tid, kernel_since_ns))
        return;
    const struct trigger_hit hit = {.spec = triggers->specs->list.items[setting->index].text,
                                    .time_ns = now_ns,
                                    .duration_ns = duration_ns,
                                    .tid = tid};
    alarm_raise(triggers->context->alarm, &hit);
}

static void check_watch(const struct bpf_triggers *triggers, uint32_t tid,
                        const struct watch *watch, uint64_t now_ns)
{
    const struct kernel_settings *settings = &triggers->skeleton->rodata->settings;
    if (watch->distance || !watch->off_since_ns)
        return;
    raise_if_overdue(triggers, &settings->stall_trigger, tid, watch->stalled_since_ns, now_ns);
    for (uint32_t i = 0; i < SYSCALL_TRIGGERS && watch->call.is_open; i++) {
        const struct trigger_setting *setting = &settings->syscall_triggers[i];
        if (watch->call.number == setting->number || watch->call.number == setting->i386_number)
            raise_if_overdue(triggers, setting, tid, watch->call.start_ns, now_ns);
    }
}

/*
 * BPF fires when a wait ends, so that the snapshot shows it whole. This fires for a wait whose
 * start would otherwise slip out of the window, or that never ends.
 */
static void check_waits(const struct bpf_triggers *triggers, uint64_t now_ns)
{
    const int fd = bpf_map__fd(triggers->skeleton->maps.watches);
    __u32 tids[WATCH_BATCH];
    struct watch watches[WATCH_BATCH];
    __u32 position = 0;
    for (int result = 0; !result;) {
        __u32 count = WATCH_BATCH;
        result = bpf_map_lookup_batch(fd, &position, &position, tids, watches, &count, NULL);
        for (uint32_t i = 0; (!result || result == -ENOENT) && i < count; i++)
            check_watch(triggers, tids[i], &watches[i], now_ns);
    }
}

void bpf_triggers_drain(struct bpf_triggers *triggers, uint64_t now_ns)
{
    ring_buffer__consume(triggers->ring);
    triggers->skeleton->bss->sent_hit_count = 0;
    const uint64_t unsent_count = triggers->skeleton->bss->unsent_hit_count;
    alarm_count_unlisted(triggers->context->alarm, unsent_count - triggers->unsent_count);
    triggers->unsent_count = unsent_count;
    if (triggers->skeleton->bss->triggers_armed && now_ns - triggers->checked_ns >= WAIT_CHECK_NS) {
        check_waits(triggers, now_ns);
        triggers->checked_ns = now_ns;
    }
}
