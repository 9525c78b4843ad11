#include "analysis/index/disk_requests.h"

static int compare_ends(const void *left, const void *right)
{
    const struct owned_request *a = left, *b = right;
    if (a->end_ns != b->end_ns)
        return compare_u64(a->end_ns, b->end_ns);
    if (a->request->disk != b->request->disk)
        return compare_u64(a->request->disk, b->request->disk);
    return (a->request > b->request) - (a->request < b->request);
}

void disk_index_init(struct disk_index *index, const struct model *model)
{
    *index = (struct disk_index){0};
    if (!model->disks.count)
        return;
    index->thread_count = model->threads.count;
    index->by_thread = xcalloc(index->thread_count, sizeof(*index->by_thread));
    vec_foreach(disk, &model->disks)
        vec_foreach(request, &disk->requests)
            if (request->owner != THREAD_NONE)
                *vec_add(&index->by_thread[request->owner]) =
                    (struct owned_request){request->end_ns, request};
    for (size_t i = 0; model->disks.count > 1 && i < index->thread_count; i++)
        vec_sort(&index->by_thread[i], compare_ends);
}

void disk_index_fini(struct disk_index *index)
{
    for (size_t i = 0; i < index->thread_count; i++)
        vec_fini(&index->by_thread[i]);
    free(index->by_thread);
}
