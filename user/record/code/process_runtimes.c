#include "record/code/process_runtimes.h"

#include "base/threads.h"

#include <errno.h>
#include <sys/uio.h>

/* For one stack, with the attaching that it may bring about. */
#define READ_LIMIT 8192
#define READ_LIMIT_BYTES (16 * MIB)
#define FIRST_RETRY_NS NS_PER_MS
#define LAST_RETRY_NS NS_PER_S

enum attachment_phase {
    PHASE_ABSENT,
    PHASE_MAPPED,
    PHASE_ATTACHED,
    PHASE_DECLINED
};

struct attachment {
    enum attachment_phase phase;
    uint32_t module;
    uint64_t bias;
    uint64_t retry_ns;
    uint64_t retry_pause_ns;
    struct runtime_process process;
};

struct process_runtimes {
    struct attachment attachments[RUNTIMES];
    const struct process_image *image;
    const struct thread_stack *stack; /* that is being unwound, or NULL */
    uint32_t reads_left;
    uint64_t bytes_left;
    bool has_read;
    bool was_idle;
    bool is_denied;
};

void runtime_host_fini(struct runtime_host *host)
{
    for (size_t i = 0; i < RUNTIMES; i++)
        managed_names_fini(&host->names[i]);
    map_fini(&host->remarks);
    vec_fini(&host->listeners);
}

/* ---- The process's memory ---- */

static void begin_reading(struct process_runtimes *runtimes, const struct thread_stack *stack)
{
    runtimes->stack = stack;
    runtimes->reads_left = READ_LIMIT;
    runtimes->bytes_left = READ_LIMIT_BYTES;
}

static void end_reading(struct process_runtimes *runtimes)
{
    if (runtimes->has_read)
        thread_resume_idle(runtimes->was_idle);
    runtimes->has_read = false;
    runtimes->reads_left = 0;
    runtimes->stack = NULL;
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size_bytes)
{
    struct process_runtimes *runtimes = context;
    const struct process_image *image = runtimes->image;
    /* After an exec or an exit, the pid stands for other memory. */
    if (!runtimes->reads_left || size_bytes > runtimes->bytes_left || image->end_ns != UINT64_MAX ||
        image->pid >= FOREIGN_ID_BASE)
        return false;
    runtimes->reads_left--;
    runtimes->bytes_left -= size_bytes;
    if (!runtimes->has_read)
        runtimes->was_idle = thread_leave_idle();
    runtimes->has_read = true;
    const struct iovec into = {out, size_bytes}, from = {(void *)(uintptr_t)address, size_bytes};
    ssize_t copied = process_vm_readv((pid_t)image->pid, &into, 1, &from, 1, 0);
    /* A leader that has exited has no memory, though its other threads run on. */
    if (copied < 0 && errno == ESRCH && runtimes->stack && runtimes->stack->tid)
        copied = process_vm_readv((pid_t)runtimes->stack->tid, &into, 1, &from, 1, 0);
    runtimes->is_denied = copied < 0 && errno == EPERM;
    return copied == (ssize_t)size_bytes;
}

/* ---- Attaching ---- */

static struct runtime_file file_of(struct stored_module *stored, uint64_t bias)
{
    const char *path = module_path(stored->module), *slash = strrchr(path, '/');
    return (struct runtime_file){path, slash ? slash + 1 : path, module_file(stored->module),
                                 stored->id, bias};
}

static void recognize(struct stored_module *stored)
{
    stored->is_recognized = true;
    if (module_identity_of(stored->module)->kind != MODULE_FILE)
        return;
    const struct runtime_file file = file_of(stored, 0);
    for (size_t i = 0; i < RUNTIMES && file.elf && file.elf->is_64_bit; i++)
        if (runtime_reader_table[i]->recognizes && runtime_reader_table[i]->recognizes(&file))
            stored->runtimes |= 1U << i;
}

static void remark_once(struct runtime_host *host, const char *why)
{
    const uint64_t key = hash_bytes(why, strlen(why));
    if (!*why || map_get(&host->remarks, key))
        return;
    map_set(&host->remarks, key, true);
    notify(host->notifier, "%s, so only its native frames are shown", why);
}

static void try_to_attach(struct runtime_host *host, struct process_runtimes *runtimes,
                          enum runtime_id id)
{
    struct attachment *attachment = &runtimes->attachments[id];
    struct stored_module *stored = module_store_get(host->store, attachment->module);
    if (!stored || runtimes->image->end_ns != UINT64_MAX)
        return;
    if (!host->names[id].module)
        host->names[id].module =
            module_store_managed(host->store, runtime_frames_table[id]->module)->id;
    attachment->process = (struct runtime_process){
        .pid = runtimes->image->pid, .memory = {read_memory, runtimes}, .names = &host->names[id]};
    const struct runtime_reader *reader = runtime_reader_table[id];
    const struct runtime_file file = file_of(stored, attachment->bias);
    struct error why = {""};
    const enum attach_result result =
        reader->attach ? reader->attach(&attachment->process, &file, &why) : ATTACH_DONE;
    if (result == ATTACH_DONE) {
        attachment->phase = PHASE_ATTACHED;
        vec_foreach(listener, &host->listeners)
            listener->on_attach(listener->context, id, &attachment->process);
        return;
    }
    if (runtimes->is_denied)
        error_format(&why, "reading the memory of a process that runs %.64s takes CAP_SYS_PTRACE",
                     file.name);
    if (result == ATTACH_DECLINED || runtimes->is_denied) {
        attachment->phase = PHASE_DECLINED;
        remark_once(host, why.message);
    }
}

/* By the stacks' own time, as they come in batches. */
static void attach_if_due(struct runtime_host *host, struct process_runtimes *runtimes,
                          enum runtime_id id, uint64_t time_ns)
{
    struct attachment *attachment = &runtimes->attachments[id];
    if (attachment->phase != PHASE_MAPPED || time_ns < attachment->retry_ns)
        return;
    attachment->retry_ns = time_ns + attachment->retry_pause_ns;
    attachment->retry_pause_ns =
        min_u64(attachment->retry_pause_ns * 5 / 4 + FIRST_RETRY_NS, LAST_RETRY_NS);
    try_to_attach(host, runtimes, id);
}

static void add_runtime(struct runtime_host *host, struct process_image *image, enum runtime_id id,
                        uint32_t module, uint64_t bias)
{
    if (!image->runtimes) {
        image->runtimes = xcalloc(1, sizeof(*image->runtimes));
        image->runtimes->image = image;
    }
    struct process_runtimes *runtimes = image->runtimes;
    struct attachment *attachment = &runtimes->attachments[id];
    /* A loader maps a file more than once, and a launcher may precede the library with the runtime.
     */
    if (attachment->phase == PHASE_ATTACHED ||
        (attachment->phase == PHASE_DECLINED && attachment->module == module))
        return;
    *attachment = (struct attachment){.phase = PHASE_MAPPED, .module = module, .bias = bias};
    if (!image->is_target || !runtime_reader_table[id]->is_eager || runtimes->stack)
        return;
    begin_reading(runtimes, NULL);
    try_to_attach(host, runtimes, id);
    end_reading(runtimes);
}

void process_runtimes_note(struct runtime_host *host, struct process_image *image,
                           const struct mapping *mapping)
{
    struct stored_module *stored = module_store_get(host->store, mapping->module);
    if (!stored->is_recognized)
        recognize(stored);
    if (!stored->runtimes)
        return;
    vec_foreach(segment, &module_file(stored->module)->segments) {
        if (segment->offset >= mapping->offset + mapping->size_bytes ||
            mapping->offset >= segment->offset + segment->size_bytes)
            continue;
        const uint64_t bias =
            mapping->address - mapping->offset + segment->offset - segment->address;
        /* V8 maps a piece from the middle of its code a second time, beside its compiled code. */
        const bool is_piece = mapping->offset > segment->offset;
        for (enum runtime_id id = 0; id < RUNTIMES; id++)
            if (stored->runtimes & 1U << id &&
                !(is_piece && image->runtimes &&
                  image->runtimes->attachments[id].module == stored->id))
                add_runtime(host, image, id, stored->id, bias);
        return;
    }
}

void process_runtimes_inherit(struct runtime_host *host, struct process_image *image,
                              const struct process_image *parent)
{
    for (enum runtime_id id = 0; id < RUNTIMES && parent->runtimes; id++) {
        const struct attachment *its = &parent->runtimes->attachments[id];
        if (its->phase == PHASE_MAPPED || its->phase == PHASE_ATTACHED)
            add_runtime(host, image, id, its->module, its->bias);
    }
}

void process_runtimes_announce(const struct process_image *image,
                               const struct runtime_listener *listener)
{
    for (enum runtime_id id = 0; id < RUNTIMES && image->runtimes; id++) {
        const struct attachment *attachment = &image->runtimes->attachments[id];
        if (attachment->phase == PHASE_ATTACHED && image->end_ns == UINT64_MAX)
            listener->on_attach(listener->context, id, &attachment->process);
    }
}

void process_runtimes_end(struct runtime_host *host, const struct process_image *image)
{
    for (enum runtime_id id = 0; id < RUNTIMES && image->runtimes; id++) {
        const struct attachment *attachment = &image->runtimes->attachments[id];
        vec_foreach(listener, &host->listeners)
            if (attachment->phase == PHASE_ATTACHED)
                listener->on_end(listener->context, id, &attachment->process);
    }
}

void process_runtimes_free(struct process_image *image)
{
    for (size_t i = 0; i < RUNTIMES && image->runtimes; i++) {
        struct attachment *attachment = &image->runtimes->attachments[i];
        if (attachment->phase == PHASE_ATTACHED && runtime_reader_table[i]->detach)
            runtime_reader_table[i]->detach(&attachment->process);
    }
    free(image->runtimes);
    image->runtimes = NULL;
}

/* ---- Unwinding ---- */

static enum step_result step(void *context, struct unwind_walk *walk,
                             const struct unwind_code *code)
{
    struct process_runtimes *runtimes = context;
    enum step_result result = STEP_DECLINED;
    for (size_t i = 0; i < RUNTIMES && result == STEP_DECLINED; i++) {
        struct attachment *attachment = &runtimes->attachments[i];
        if (attachment->phase == PHASE_ATTACHED && runtime_reader_table[i]->step)
            result =
                runtime_reader_table[i]->step(&attachment->process, runtimes->stack, walk, code);
    }
    return result;
}

/* At once, so that the capture of a recorder that is killed has them too. */
static void write_new_names(struct runtime_host *host, enum runtime_id id)
{
    const struct symbol_table *all = &host->names[id].table;
    const size_t written = host->written_counts[id];
    if (written == all->symbols.count)
        return;
    const struct symbol_table fresh = {
        .symbols = {.items = all->symbols.items + written, .count = all->symbols.count - written}};
    module_store_write_names(host->store, host->names[id].module, &fresh);
    host->written_counts[id] = all->symbols.count;
}

struct unwind_result process_runtimes_unwind(struct runtime_host *host, struct process_image *image,
                                             const struct thread_stack *stack,
                                             const struct code_finder *finder,
                                             struct location *frames, size_t capacity)
{
    struct process_runtimes *runtimes = image->runtimes;
    begin_reading(runtimes, stack);
    for (enum runtime_id id = 0; id < RUNTIMES; id++) {
        attach_if_due(host, runtimes, id, stack->time_ns);
        if (!host->listeners.count && runtime_reader_table[id]->without_bpf &&
            runtimes->attachments[id].phase == PHASE_ATTACHED)
            remark_once(host, runtime_reader_table[id]->without_bpf);
    }
    struct unwind_result result =
        unwind_with(stack->copy, finder, &(struct frame_stepper){step, runtimes}, frames, capacity);
    for (enum runtime_id id = 0; id < RUNTIMES; id++) {
        struct attachment *attachment = &runtimes->attachments[id];
        if (attachment->phase == PHASE_ATTACHED && runtime_reader_table[id]->rewrite)
            runtime_reader_table[id]->rewrite(&attachment->process, stack, frames, capacity,
                                              &result);
    }
    end_reading(runtimes);
    for (enum runtime_id id = 0; id < RUNTIMES; id++)
        write_new_names(host, id);
    return result;
}
