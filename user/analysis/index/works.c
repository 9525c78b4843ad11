#include "analysis/index/works.h"

#define MAX_VOTES 16

const char *work_within(const struct thread *thread, struct window window)
{
    if (!thread->works.count)
        return NULL;
    const size_t first = vec_first_from(&thread->works, time_ns, window.start_ns);
    const size_t count =
        sub_or_zero(vec_count_up_to(&thread->works, time_ns, window.end_ns), first);
    const size_t looks = min_u64(count, MAX_VOTES);
    const char *votes[MAX_VOTES], *winner = NULL;
    size_t most = 0;
    for (size_t i = 0; i < looks; i++) {
        votes[i] = thread->works.items[first + i * count / looks].text;
        size_t alike = 0;
        for (size_t j = 0; j <= i; j++)
            alike += votes[j] == votes[i]; /* the model keeps each text once */
        if (alike > most) {
            most = alike;
            winner = votes[i];
        }
    }
    return winner;
}
