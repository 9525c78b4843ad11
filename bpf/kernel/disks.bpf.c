// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Follows the requests of all disks, to tell who had I/O in flight during a wait.
 *
 * A request is known by its first bio, which block_getrq shows in the task that submits it. One
 * record is sent when it completes. A flood is sampled, and each record then has the weight of the
 * requests that it stands for, so the number of records grows only with the logarithm of the rate.
 */
#include "bpf/kernel/blk_throttle.h"

#define OPEN_REQUEST_BITS 13
#define DIRTIER_BITS 12
/* Requests of each CPU and period that are all followed. The nth after that has a chance of 16/n.
 */
#define RATION 16
#define RATION_PERIOD_SHIFT 22 /* about 4 ms */
/* A watched thread's first requests after a switch are those that it then waits for. */
#define OWN_RATION 4
/* The disk's bandwidth bounds the number of requests of this size. */
#define LARGE_BYTES (128 * 1024)
/* An entry this old lost its request to a merge. */
#define ABANDONED_NS 10000000000ULL

#define PAGE_BYTES 4096
#define CGROUP_NAME_BYTES 28
#define FILE_NAME_BYTES 32
#define DISK_NAME_BYTES 20
_Static_assert(CGROUP_NAME_BYTES + FILE_NAME_BYTES + DISK_NAME_BYTES == DISK_NAMES_BYTES, "room");

struct open_request {
    __u64 bio; /* 0 if the entry is free */
    __u64 submitted_ns;
    __u64 issued_ns; /* 0 until the driver has it */
    __u32 tid;
    __u16 weight;
    __u16 flags; /* enum record_disk_flags */
};

/* Who last dirtied a page of a file. */
struct dirtier {
    __u64 mapping;
    __u32 generation; /* of the inode, whose memory is soon used again */
    __u32 tid;
};

struct io_hold io_holds[1 << IO_HOLD_BITS];
__u64 io_held_ns;

/* Both are direct-mapped, so nothing is allocated or locked, and a collision loses one entry. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << OPEN_REQUEST_BITS);
    __type(key, __u32);
    __type(value, struct open_request);
} open_requests SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << DIRTIER_BITS);
    __type(key, __u32);
    __type(value, struct dirtier);
} dirtiers SEC(".maps");

static __always_inline void *entry_for(void *map, __u64 address, __u32 bits)
{
    const __u32 index = hash_to_bits(address, bits);
    return bpf_map_lookup_elem(map, &index);
}

/* NULL unless the request is followed. */
static __always_inline struct open_request *open_request_of(const struct request *request)
{
    const __u64 bio = (__u64)BPF_CORE_READ(request, bio);
    struct open_request *open = entry_for(&open_requests, bio, OPEN_REQUEST_BITS);
    return open && bio && open->bio == bio ? open : NULL;
}

/* Is read only where it is written, as the verifier refuses one that the kernel does not have. */
#define ARGUMENT(index) (*(const volatile __u64 *)&args[index])

/* Before Linux 5.11 these tracepoints have the queue as their first argument. */
static __always_inline const void *argument_after_queue(const __u64 *args, bool has_queue)
{
    if (has_queue)
        return (const void *)ARGUMENT(1);
    const void *first = (const void *)ARGUMENT(0);
    barrier_var(first); /* else clang picks an offset into `args`, which the verifier refuses */
    return first;
}

/* The regular file whose cached pages the bio writes, or NULL. */
static __always_inline const struct inode *inode_of(const struct bio *bio)
{
    if ((BPF_CORE_READ(bio, bi_opf) & REQ_OP_MASK) != REQ_OP_WRITE)
        return NULL;
    __u64 page = (__u64)BPF_CORE_READ(bio, bi_io_vec, bv_page);
    /* In a folio's later pages the second word is odd: a mask that gives the first, or its address.
     */
    __u64 link = 0;
    bpf_probe_read_kernel(&link, sizeof(link), (const __u64 *)page + 1);
    if (link & 1)
        page = (__s32)link == (__s64)link ? page & link : link - 1;
    const struct address_space *mapping = BPF_CORE_READ((const struct page *)page, mapping);
    const struct inode *inode = BPF_CORE_READ(mapping, host);
    const bool is_file = (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFREG;
    return is_file && BPF_CORE_READ(inode, i_mapping) == mapping ? inode : NULL;
}

static __always_inline const void *name_of_file(const struct inode *inode)
{
    const char *alias = (const char *)BPF_CORE_READ(inode, i_dentry.first);
    const __u64 offset = bpf_core_field_exists(((struct dentry *)0)->d_alias)
                             ? bpf_core_field_offset(struct dentry, d_alias)
                             : bpf_core_field_offset(struct dentry___old, d_u.d_alias);
    return BPF_CORE_READ((const struct dentry *)(alias - offset), d_name.name);
}

/* 0 for no file, or if nobody has dirtied it since the recording began. */
static __always_inline __u32 dirtier_of(const struct inode *inode)
{
    const __u64 mapping = (__u64)BPF_CORE_READ(inode, i_mapping);
    const struct dirtier *dirtier = entry_for(&dirtiers, mapping, DIRTIER_BITS);
    return dirtier && dirtier->mapping == mapping &&
                   dirtier->generation == BPF_CORE_READ(inode, i_generation)
               ? dirtier->tid
               : 0;
}

VERIFIED_ONCE int note_kworker_bio(__u64 bio_address)
{
    return note_release(bio_address, dirtier_of(inode_of((const struct bio *)bio_address)));
}

/* How many requests this one stands for; 0 if it is not followed. */
static __always_inline __u32 draw_weight(struct cpu_state *cpu, bool is_watched, __u64 now_ns)
{
    struct disk_ration *ration = &cpu->disk_ration;
    if (ration->switched_ns != cpu->switched_ns) {
        ration->switched_ns = cpu->switched_ns;
        ration->own_count = 0;
    }
    if (is_watched && ration->own_count++ < OWN_RATION)
        return 1;
    if (ration->period != now_ns >> RATION_PERIOD_SHIFT) {
        ration->period = now_ns >> RATION_PERIOD_SHIFT;
        ration->count = 0;
    }
    const __u32 weight = ration->count++ / RATION + 1;
    return bpf_get_prandom_u32() % weight ? 0 : weight;
}

SEC("tp_btf/block_getrq")
int on_disk_submit(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    const struct bio *bio = argument_after_queue(args, settings.getrq_has_queue);
    const __u64 address = address_of(bio);
    struct open_request *open = entry_for(&open_requests, address, OPEN_REQUEST_BITS);
    if (!cpu || !open)
        return 0;
    const struct task_struct *task = current_task();
    const __u32 task_flags = TASK_READ(task, flags);
    __u16 flags = task_flags & PF_KTHREAD ? RECORD_DISK_BY_KERNEL : 0;
    if (task_flags & PF_WQ_WORKER)
        flags |= note_kworker_bio(address) * RECORD_DISK_WAS_HELD;

    const identity_t submitter = recall_current();
    const bool is_watched = submitter & IDENTITY_WATCHED;
    const __u64 now_ns = bpf_ktime_get_ns();
    if (open->bio == address)
        open->bio = 0;
    const __u32 weight =
        bio->bi_iter.bi_size >= LARGE_BYTES ? 1 : draw_weight(cpu, is_watched, now_ns);
    if (weight && (!open->bio || is_watched || now_ns - open->submitted_ns > ABANDONED_NS))
        *open = (struct open_request){address, now_ns, 0, identity_id(submitter), weight, flags};
    return 0;
}

SEC("tp_btf/block_rq_issue")
int on_disk_issue(const __u64 *args)
{
    struct open_request *open =
        open_request_of(argument_after_queue(args, settings.rq_issue_has_queue));
    if (open)
        open->issued_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline const char *name_of_cgroup(const struct bio *bio)
{
    if (!bpf_core_field_exists(bio->bi_blkg))
        return NULL;
    return BPF_CORE_READ(bio, bi_blkg, blkcg, css.cgroup, kn, name);
}

/* Copies a name, or none, and ends it with `end`. Returns the bytes written. */
static __always_inline __u64 put_name(char *text, __u32 most_bytes, const void *name, char end)
{
    __u64 length = bpf_probe_read_kernel_str(text, most_bytes, name) - 1;
    barrier_var(length);
    if (length >= most_bytes)
        length = 0;
    text[length] = end;
    return length + 1;
}

static __always_inline __u8 operation_flags(const struct bio *bio)
{
    const __u32 flags = BPF_CORE_READ(bio, bi_opf), operation = flags & REQ_OP_MASK;
    const __u32 preflush = 1U << bpf_core_enum_value(enum req_flag_bits, __REQ_PREFLUSH);
    return (operation == REQ_OP_WRITE ? RECORD_DISK_WRITES : 0) |
           (operation > REQ_OP_WRITE ? RECORD_DISK_NO_DATA : 0) |
           (flags & preflush ? RECORD_DISK_FLUSHES : 0);
}

/* A request that completes in parts is taken to end with the first. */
SEC("tp_btf/block_rq_complete")
int on_disk_complete(const __u64 *args)
{
    const struct request *request = (const struct request *)args[0];
    struct open_request *entry = open_request_of(request);
    struct cpu_state *cpu = entry ? this_cpu() : NULL;
    if (!cpu)
        return 0;
    const struct open_request open = *entry;
    const struct bio *bio = (const struct bio *)open.bio;
    entry->bio = 0;

    struct ring_slot slot;
    struct record_disk_request *record = record_reserve(cpu, &slot);
    if (!record)
        return 0;
    record->tid = open.tid;
    record->dirtier_tid = 0;
    record->age_ns = slot.time_ns - open.submitted_ns;
    /* An empty flush is never issued itself: the kernel sends one of its own in its place. */
    record->queue_ns = open.issued_ns ? open.issued_ns - open.submitted_ns : 0;
    record->size_bytes = request->__data_len;
    record->weight = open.weight;
    record->flags = open.flags | operation_flags(bio);
    const struct gendisk *disk = disk_of(bio);
    record->device = device_of(disk);
    __u64 used = 0;
    if (open.flags & RECORD_DISK_BY_KERNEL) {
        const struct inode *inode = inode_of(bio);
        record->dirtier_tid = dirtier_of(inode);
        used += put_name(record->names, CGROUP_NAME_BYTES, name_of_cgroup(bio), '/');
        used += put_name(record->names + used, FILE_NAME_BYTES, name_of_file(inode), '/');
    }
    used += put_name(record->names + used, DISK_NAME_BYTES, disk->disk_name, '\0');
    record_submit(&slot, record, RECORD_DISK_REQUEST,
                  RECORD_WORDS(*record) - (DISK_NAMES_BYTES - used) / sizeof(__u64));
    return 0;
}

static __always_inline int note_dirtier(const struct address_space *mapping)
{
    const __u64 address = address_of(mapping);
    struct dirtier *dirtier = entry_for(&dirtiers, address, DIRTIER_BITS);
    const struct task_struct *task = current_task();
    if (dirtier && !(TASK_READ(task, flags) & PF_KTHREAD))
        *dirtier = (struct dirtier){
            address, BPF_CORE_READ((const struct address_space *)address, host, i_generation),
            identity_id(recall_current())};
    return 0;
}

/* A kernel has one of these two. */

SEC("tp_btf/writeback_dirty_folio")
int on_dirty_folio(const __u64 *args)
{
    return note_dirtier((const struct address_space *)args[1]);
}

SEC("tp_btf/writeback_dirty_page")
int on_dirty_page(const __u64 *args)
{
    return note_dirtier((const struct address_space *)args[1]);
}

/* In pages. */
struct dirty_levels {
    __u64 dirty;
    __u64 limit;
    __u64 background_limit; /* where writeback starts */
    __u64 device_limit;
};

/* Comes when a writer has passed a limit on dirty pages, before it sleeps to make up for that. */
SEC("tp_btf/balance_dirty_pages")
int on_dirty_pause(const __u64 *args)
{
    const identity_t writer = recall_current();
    if (!(writer & IDENTITY_WATCHED))
        return 0;
    const struct bdi_writeback *writeback = (const void *)address_of((const void *)args[0]);
    const struct cgroup_subsys_state *css =
        bpf_core_field_exists(writeback->memcg_css) ? BPF_CORE_READ(writeback, memcg_css) : NULL;
    struct dirty_levels levels;
    if (settings.dirty_pause_has_levels) {
        if ((__s64)ARGUMENT(10) <= 0)
            return 0;
        levels = (struct dirty_levels){ARGUMENT(3), ARGUMENT(1), ARGUMENT(2), ARGUMENT(4)};
    } else {
        if ((__s64)ARGUMENT(6) <= 0)
            return 0;
        const struct dirty_throttle_control *control =
            (const void *)address_of((const void *)ARGUMENT(1));
        levels = (struct dirty_levels){
            BPF_CORE_READ(control, dirty), BPF_CORE_READ(control, thresh),
            BPF_CORE_READ(control, bg_thresh), BPF_CORE_READ(control, wb_thresh)};
        if (!bpf_core_field_exists(control->gdtc) || !BPF_CORE_READ(control, gdtc))
            css = NULL; /* these are the machine's levels */
    }
    /* Up to halfway between the two limits, only a device's strict limit pauses anybody. */
    const bool is_device = 2 * levels.dirty <= levels.limit + levels.background_limit;
    const enum limit_setting setting = is_device                  ? SETTING_DIRTY_DEVICE
                                       : settings.has_dirty_bytes ? SETTING_DIRTY_BYTES
                                                                  : SETTING_DIRTY_RATIO;
    *io_hold_for(pause_key(writer)) = (struct io_hold){
        .key = pause_key(writer),
        .at_ns = io_held_ns = bpf_ktime_get_ns(),
        .css = !is_device && BPF_CORE_READ(css, parent) ? (__u64)css : 0,
        .limit = limit_of(setting, EFFECT_THROTTLED, BPF_CORE_READ(writeback, bdi, owner, devt)),
        .value = (is_device ? levels.device_limit : levels.limit) * PAGE_BYTES};
    return 0;
}
