#include "analysis/ledger.h"

#include "analysis/delays.h"
#include "analysis/queue_cause.h"
#include "analysis/sleeps.h"

/* A waker may lose its time in many pieces, each too short to be a stall. */
#define DELAYS_PER_STALL 10
#define LOOKS_PER_TURN 2
#define FREE_LOOKS 200000
#define LEAST_TURNS_PER_STALL 4

static size_t turns_per_stall(const struct ledger *ledger)
{
    size_t turns = 0, stalls = 1;
    vec_foreach(cpu, &ledger->model->cpus)
        turns += cpu->slices.count;
    vec_foreach(thread, &ledger->model->threads)
        vec_foreach(delay, &ledger_account(ledger, thread)->delays)
            stalls += thread->is_target && delay->stalled_ns >= ledger->min_stall_ns;
    /* A short recording can afford exact shares, however crowded it is. */
    return max_u64((LOOKS_PER_TURN * turns + FREE_LOOKS) / stalls, LEAST_TURNS_PER_STALL);
}

struct ledger *ledger_new(const struct model *model, uint64_t min_stall_ns)
{
    struct ledger *ledger = xmalloc(sizeof(*ledger));
    *ledger = (struct ledger){
        .model = model,
        .min_stall_ns = max_u64(min_stall_ns, 1),
        .min_delay_ns = max_u64(min_u64(min_stall_ns, NS_PER_MS) / DELAYS_PER_STALL, 1),
        .accounts = xcalloc(model->threads.count + 1, sizeof(*ledger->accounts)),
        .turns = xcalloc(model->cpus.count + 1, sizeof(*ledger->turns)),
        .interrupts = xcalloc(model->cpus.count + 1, sizeof(*ledger->interrupts)),
        .milestones = xcalloc(model->cpus.count + 1, sizeof(*ledger->milestones)),
    };
    for (size_t cpu = 0; cpu < model->cpus.count; cpu++) {
        vec_foreach(interrupts, &model->cpus.items[cpu].interrupts)
            storms_add(&ledger->interrupts[cpu], &interrupts->burst);
        turn_index_init(&ledger->turns[cpu], model, &model->cpus.items[cpu]);
        queue_milestones_set(ledger, (uint16_t)cpu);
    }
    vec_foreach(thread, &model->threads)
        delays_find(ledger, thread);
    sleeps_decide(ledger);
    ledger->turns_per_stall = turns_per_stall(ledger);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (size_t i = 0; i < ledger->model->threads.count; i++)
        vec_fini(&ledger->accounts[i].delays);
    for (size_t i = 0; i < ledger->model->cpus.count; i++) {
        turn_index_fini(&ledger->turns[i]);
        vec_fini(&ledger->interrupts[i]);
        vec_fini(&ledger->milestones[i]);
    }
    map_fini(&ledger->syscall_roles);
    free(ledger->accounts);
    free(ledger->turns);
    free(ledger->interrupts);
    free(ledger->milestones);
    free(ledger);
}

static uint64_t explained_ns(const struct delay *delay)
{
    return delay->cause == CAUSE_UNKNOWN ? 0 : delay->stalled_ns;
}

void account_settle(struct account *account)
{
    for (; account->settled < account->delays.count; account->settled++) {
        struct delay *delay = &account->delays.items[account->settled];
        if (delay->is_pending)
            return;
        delay->before_ns = account->settled ? delay[-1].before_ns + explained_ns(delay - 1) : 0;
    }
}

#define SETTLED_UP_TO(account, field, key)                                              \
    count_keys_up_to((account)->delays.items, (account)->settled, sizeof(struct delay), \
                     offsetof(struct delay, field), key)

struct delay_range account_range(const struct account *account, struct window window)
{
    if (!account->settled || !window_ns(window))
        return (struct delay_range){0};
    const size_t first = SETTLED_UP_TO(account, end_ns, window.start_ns);
    const size_t end = SETTLED_UP_TO(account, start_ns, window.end_ns - 1);
    return (struct delay_range){&account->delays.items[first], sub_or_zero(end, first)};
}

static uint64_t stalled_until_ns(const struct account *account, uint64_t until_ns)
{
    const size_t begun = SETTLED_UP_TO(account, start_ns, until_ns);
    if (!begun)
        return 0;
    const struct delay *delay = &account->delays.items[begun - 1];
    return delay->before_ns +
           window_share(explained_ns(delay), delay_window(delay), (struct window){0, until_ns});
}

uint64_t account_stalled_ns(const struct account *account, struct window window)
{
    return sub_or_zero(stalled_until_ns(account, window.end_ns),
                       stalled_until_ns(account, window.start_ns));
}

const struct delay *account_delay_after(const struct account *account, struct window window,
                                        uint64_t after_ns)
{
    const uint64_t wanted_ns = stalled_until_ns(account, window.start_ns) + after_ns;
    return &account->delays.items[SETTLED_UP_TO(account, before_ns, wanted_ns) - 1];
}

uint64_t ledger_interrupts_ns(const struct ledger *ledger, uint16_t cpu, struct window window)
{
    return cpu < ledger->model->cpus.count ? storms_busy_ns(&ledger->interrupts[cpu], window) : 0;
}
