/*
 * A wait is shared out by the work that the disk did meanwhile for each party. Most who have I/O in
 * flight on a slow disk are victims like the waiter, so a party is blamed only if it asked for much
 * more than the waiter did, and for no more time than its requests were in flight.
 */
#include "analysis/causes/disk_blame.h"

#include "base/text.h"

/* The work of a request, apart from its data, as a number of bytes. */
#define REQUEST_WORK_BYTES (16 * KIB)
#define LEAST_WORK_BYTES (512 * KIB)
#define LEAST_TIMES_OWN 2
#define LEAST_SHARE_PERCENT 5
#define MAX_PARTIES 16
#define LEAST_LOOKS 16
#define MAX_LOOKS 4096

/* Another program as a whole, as each of its threads may do little; or one thread of the waiter's.
 */
struct disk_party {
    const void *key;
    uint64_t work_bytes;
    uint64_t busy_ns;
};

struct disk_load {
    struct disk_party parties[MAX_PARTIES];
    uint64_t own_bytes;
    uint64_t all_bytes;
};

static uint64_t work_bytes(const struct disk_walk *walk)
{
    return walk->size_bytes + walk->count * REQUEST_WORK_BYTES;
}

/* NULL if nobody else is known to have asked for the request. Equal names are one pointer. */
static const void *party_key(const struct disk_walk *walk)
{
    if (walk->is_own || walk->request->owner == THREAD_NONE)
        return NULL;
    const struct model *model = walk->wait->index->model;
    const struct thread *owner = &model->threads.items[walk->request->owner];
    const char *program = model->processes.items[owner->process].name;
    const bool is_apart = owner->is_kernel_thread || !*program ||
                          program == model->processes.items[walk->wait->thread->process].name;
    return is_apart ? (const void *)owner : program;
}

/* The party with that key; failing that, the smallest. */
static struct disk_party *find_party(struct disk_load *load, const void *key)
{
    struct disk_party *smallest = load->parties;
    for (struct disk_party *party = load->parties; party < load->parties + MAX_PARTIES; party++) {
        if (party->key == key)
            return party;
        smallest = party->work_bytes < smallest->work_bytes ? party : smallest;
    }
    return smallest;
}

static struct disk_load sum_load(struct disk_walk walk)
{
    struct disk_load load = {0};
    while (disk_walk_next(&walk)) {
        load.all_bytes += work_bytes(&walk);
        load.own_bytes += walk.is_own ? work_bytes(&walk) : 0;
        const void *key = party_key(&walk);
        if (!key)
            continue;
        struct disk_party *party = find_party(&load, key);
        if (party->key != key)
            *party = (struct disk_party){.key = key};
        party->work_bytes += work_bytes(&walk);
        party->busy_ns += walk.busy_ns;
    }
    return load;
}

static uint64_t party_share_ns(const struct disk_load *load, const struct disk_party *party,
                               uint64_t wait_ns)
{
    const uint64_t share_ns =
        min_u64(scale_u64(wait_ns, party->work_bytes, load->all_bytes), party->busy_ns);
    const bool is_heavy = party->work_bytes >= LEAST_WORK_BYTES &&
                          party->work_bytes / LEAST_TIMES_OWN >= load->own_bytes;
    return is_heavy && share_ns >= scale_u64(wait_ns, LEAST_SHARE_PERCENT, 100) ? share_ns : 0;
}

uint64_t disk_blame(struct blame *blame, const struct disk_wait *wait)
{
    const uint64_t wait_ns = window_ns(wait->window);
    const size_t looks = scale_u64(min_u64(blame->slice_limit, MAX_LOOKS), wait_ns,
                                   max_u64(blame->whole_ns, wait_ns));
    struct disk_walk walk = disk_walk_start(wait, max_u64(looks, LEAST_LOOKS));
    struct disk_load load = sum_load(walk);
    uint64_t charged_ns = 0;
    while (disk_walk_next(&walk)) {
        const void *key = party_key(&walk);
        const struct disk_party *party = key ? find_party(&load, key) : NULL;
        if (!party || party->key != key)
            continue;
        const uint64_t share_ns = min_u64(
            scale_u64(party_share_ns(&load, party, wait_ns), work_bytes(&walk), party->work_bytes),
            wait_ns - charged_ns);
        charged_ns += share_ns;
        blame_charge(blame,
                     &(struct culprit){.thread = index_thread(wait->index, walk.request->owner),
                                       .share_ns = share_ns,
                                       .window = wait->window,
                                       .role = CULPRIT_ACTED});
    }
    return charged_ns;
}

/* ---- Telling it ---- */

struct disk_use {
    uint64_t count;
    uint64_t size_bytes;
    uint64_t written_bytes;
    const char *file; /* of its largest request, if a kernel thread made that */
    const char *cgroup;
};

static struct disk_use use_by(const struct disk_wait *wait, const struct thread *thread,
                              size_t looks)
{
    struct disk_use use = {0};
    uint64_t largest_bytes = 0;
    for (struct disk_walk walk = disk_walk_start(wait, looks); disk_walk_next(&walk);) {
        if (walk.request->owner != index_id_of(wait->index, thread))
            continue;
        use.count += walk.count;
        use.size_bytes += walk.size_bytes;
        use.written_bytes += walk.request->flags & DISK_WRITES ? walk.size_bytes : 0;
        if (walk.size_bytes < largest_bytes)
            continue;
        largest_bytes = walk.size_bytes;
        use.file = walk.request->file;
        use.cgroup = walk.request->cgroup;
    }
    return use;
}

/* A thread of the kernel works for others, so it is told by its file, or else its cgroup. */
static void add_purpose(struct phrase *text, const struct thread *thread,
                        const struct disk_use *use)
{
    if (use->file) {
        phrase_add(text, ", writing back ");
        phrase_name(text, use->file, STORY_COLUMNS / 2);
    } else if (use->cgroup && thread->is_kernel_thread) {
        phrase_add(text, ", for cgroup ");
        phrase_name(text, use->cgroup, STORY_COLUMNS / 2);
    }
}

static void add_amount(struct phrase *text, const struct disk_use *use)
{
    if (!use->count)
        return;
    phrase_add(text, ", ");
    if (use->size_bytes)
        phrase_add(text, "%s %s in ", text_size(use->size_bytes).text,
                   is_most_of(use->written_bytes, use->size_bytes) ? "written" : "read");
    phrase_count(text, use->count, "request");
}

void disk_describe_culprits(struct story *story, const struct cause_view *view,
                            const struct disk_wait *wait)
{
    static const char *const keys[SHOWN_CULPRITS] = {"culprit", "culprit_2", "culprit_3"};
    struct disk_wait whole = *wait;
    whole.window = view->extent;
    for (size_t i = 0; i < min_u64(view->culprit_count, SHOWN_CULPRITS); i++) {
        const struct culprit *culprit = &view->culprits[i];
        if (i && culprit->share_ns < scale_u64(view->whole_ns, LEAST_SHARE_PERCENT, 100))
            break;
        const struct disk_use use =
            wait->disk ? use_by(&whole, culprit->thread, view->is_brief ? LEAST_LOOKS : MAX_LOOKS)
                       : (struct disk_use){0};
        if (!i) {
            phrase_add(&story->summary, ", kept busy by ");
            story_summarise_culprits(story, view);
            add_purpose(&story->summary, culprit->thread, &use);
            story_name(story, "writeback_file", use.file);
            story_name(story, "writeback_cgroup", use.cgroup);
        }
        phrase_task(&story->text, view->shown[i].task);
        phrase_add(&story->text, " ");
        phrase_percent(&story->text, culprit->share_ns, view->whole_ns);
        add_amount(&story->text, &use);
        add_purpose(&story->text, culprit->thread, &use);
        story_say(story, keys[i], i ? "" : "kept busy by");
    }
}
