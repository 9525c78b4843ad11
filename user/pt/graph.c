#include "pt/graph.h"

#include "base/alloc.h"
#include "base/map.h"

#include <pthread.h>
#include <string.h>

/* A region has a table for each page of code that was reached, with a chain for each line. */
#define PAGE_BYTES 4096
#define LINE_BYTES 32

typedef const struct node *_Atomic chain;

struct region {
    struct region_key key;
    struct region *next_with_hash;
    size_t lines_per_page;
    chain *_Atomic pages[];
};

struct graph {
    uint64_t number;
    size_t users; /* the store is one; its lock guards this */
    pthread_mutex_t lock;
    struct map regions;
    struct arena nodes; /* apart, so that those which run together lie together */
    struct arena tables;
    size_t size_bytes;
};

struct graph_store {
    size_t limit_bytes;
    pthread_mutex_t lock;
    struct graph *current;
};

static struct graph *graph_new(uint64_t number)
{
    struct graph *graph = xmalloc(sizeof(*graph));
    /* The lock is held for less time than it takes to sleep. */
    *graph = (struct graph){number, .users = 1, .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    return graph;
}

static void drop_user(struct graph *graph)
{
    if (--graph->users)
        return;
    map_fini(&graph->regions);
    arena_fini(&graph->nodes);
    arena_fini(&graph->tables);
    free(graph);
}

struct graph_store *graph_store_new(size_t limit_bytes)
{
    struct graph_store *store = xmalloc(sizeof(*store));
    *store = (struct graph_store){limit_bytes, PTHREAD_MUTEX_INITIALIZER, graph_new(1)};
    return store;
}

void graph_store_free(struct graph_store *store)
{
    drop_user(store->current);
    free(store);
}

struct graph *graph_acquire(struct graph_store *store)
{
    pthread_mutex_lock(&store->lock);
    struct graph *graph = store->current;
    if (graph_size_bytes(graph) > store->limit_bytes) {
        store->current = graph_new(graph->number + 1);
        drop_user(graph);
        graph = store->current;
    }
    graph->users++;
    pthread_mutex_unlock(&store->lock);
    return graph;
}

void graph_release(struct graph_store *store, struct graph *graph)
{
    pthread_mutex_lock(&store->lock);
    drop_user(graph);
    pthread_mutex_unlock(&store->lock);
}

uint64_t graph_number(const struct graph *graph)
{
    return graph->number;
}

size_t graph_size_bytes(struct graph *graph)
{
    pthread_mutex_lock(&graph->lock);
    const size_t size_bytes = graph->size_bytes;
    pthread_mutex_unlock(&graph->lock);
    return size_bytes;
}

static void *allocate(struct graph *graph, struct arena *arena, size_t size_bytes)
{
    graph->size_bytes += size_bytes;
    return arena_alloc(arena, size_bytes);
}

struct region *graph_region(struct graph *graph, const struct region_key *key, uint64_t size_bytes)
{
    const uint64_t hash = hash_bytes(key, sizeof(*key));
    pthread_mutex_lock(&graph->lock);
    struct region *const first = map_get_pointer(&graph->regions, hash);
    struct region *region = first;
    while (region && memcmp(&region->key, key, sizeof(*key)) != 0)
        region = region->next_with_hash;
    if (!region) {
        const size_t pages = (size_bytes - 1) / PAGE_BYTES + 1;
        region = allocate(graph, &graph->tables, sizeof(*region) + pages * sizeof(*region->pages));
        region->key = *key;
        region->next_with_hash = first;
        region->lines_per_page = (min_u64(size_bytes, PAGE_BYTES) - 1) / LINE_BYTES + 1;
        map_set_pointer(&graph->regions, hash, region);
    }
    pthread_mutex_unlock(&graph->lock);
    return region;
}

const struct node *region_find(const struct region *region, uint32_t offset)
{
    const chain *lines = region->pages[offset / PAGE_BYTES];
    const struct node *node = lines ? lines[offset % PAGE_BYTES / LINE_BYTES] : NULL;
    while (node && node->offset != offset)
        node = node->sibling;
    return node;
}

const struct node *region_add(struct graph *graph, struct region *region, const struct node *node)
{
    pthread_mutex_lock(&graph->lock);
    const struct node *found = region_find(region, node->offset);
    if (!found) {
        chain *_Atomic *page = &region->pages[node->offset / PAGE_BYTES];
        if (!*page)
            *page = allocate(graph, &graph->tables, region->lines_per_page * sizeof(chain));
        chain *line = &(*page)[node->offset % PAGE_BYTES / LINE_BYTES];
        struct node *added = allocate(graph, &graph->nodes, sizeof(*added));
        *added = *node;
        added->sibling = *line;
        atomic_store_explicit(line, found = added, memory_order_release);
    }
    pthread_mutex_unlock(&graph->lock);
    return found;
}
