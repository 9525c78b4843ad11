#include "perf/file/relay.h"

#include "base/alloc.h"

struct relay *relay_new(void)
{
    struct relay *relay = xcalloc(1, sizeof(*relay));
    pthread_mutex_init(&relay->lock, NULL);
    pthread_cond_init(&relay->changed, NULL);
    return relay;
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    pthread_mutex_destroy(&relay->lock);
    pthread_cond_destroy(&relay->changed);
    free(relay);
}

struct relay_batch *relay_send(struct relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    const bool is_last = relay->batches[relay->sent++ % RELAY_BATCHES].is_last;
    struct relay_batch *next = is_last ? NULL : &relay->batches[relay->sent % RELAY_BATCHES];
    pthread_cond_signal(&relay->changed);
    while (next && relay->sent - relay->received == RELAY_BATCHES)
        pthread_cond_wait(&relay->changed, &relay->lock);
    pthread_mutex_unlock(&relay->lock);
    return next;
}

const struct relay_batch *relay_receive(struct relay *relay, bool returns_one)
{
    pthread_mutex_lock(&relay->lock);
    relay->received += returns_one;
    /* Waking the sender is expensive, so it sleeps until several batches are free. */
    if (relay->sent - relay->received <= RELAY_BATCHES / 2)
        pthread_cond_signal(&relay->changed);
    while (relay->sent == relay->received)
        pthread_cond_wait(&relay->changed, &relay->lock);
    const struct relay_batch *batch = &relay->batches[relay->received % RELAY_BATCHES];
    pthread_mutex_unlock(&relay->lock);
    return batch;
}
