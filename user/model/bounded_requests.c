/* Requests whose start and end the program's own code gave. They come whole, at their end. */
#include "model/build_state.h"

#include <string.h>

void bounded_requests_add(struct model_builder *builder, const struct event *event)
{
    const uint8_t source = event->request.source;
    if (builder->in_scene || !event->text || (source != REQUEST_FUNCTION && source != REQUEST_USDT))
        return;
    struct track *track = identity_current(builder, event->tid, event->cpu);
    /* One that began before the recording has no whole path, and cut short it would be wrong. */
    if (track_is_idle(track) || event->request.age_ns > builder->now_ns - builder->model->start_ns)
        return;
    const uint64_t start_ns = builder->now_ns - event->request.age_ns;
    const struct track *first =
        event->request.first_tid ? identity_latest(builder, event->request.first_tid) : track;
    *vec_add(&track->thread.requests) = (struct request){
        .window = {start_ns, builder->now_ns},
        .read_ns = start_ns,
        .endpoint = string_pool_add(&builder->model->strings, event->text, strlen(event->text)),
        .reader = first->id,
        .client = THREAD_NONE,
        .source = source};
}
