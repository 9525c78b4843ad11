#include "record/kernel/relocation_btf.h"

#include "base/alloc.h"
#include "base/vec.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* CO-RE ignores this and what follows it in a name. */
#define FLAVOUR_MARK "___"

struct type_names {
    VEC(char *) sorted;
};

struct type_subset {
    uint32_t *new_ids;    /* by the kernel's id; 0 for a type that is not taken */
    VEC(uint32_t) queued; /* the kernel's ids, in the order of the new ones */
};

static const char *relocatable_name(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    const bool is_relocatable =
        btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type);
    return is_relocatable && type->name_off ? btf__name_by_offset(btf, type->name_off) : NULL;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct type_names list_names(const struct btf *object)
{
    struct type_names names = {0};
    vec_reserve(&names.sorted, btf__type_cnt(object));
    for (uint32_t id = 1; id < btf__type_cnt(object); id++) {
        const char *name = relocatable_name(object, id);
        if (!name)
            continue;
        char *essential = *vec_add(&names.sorted) = xstrdup(name);
        char *flavour = strstr(essential, FLAVOUR_MARK);
        if (flavour)
            *flavour = '\0';
    }
    qsort(names.sorted.items, names.sorted.count, sizeof(char *), compare_names);
    return names;
}

/* The type's id in the copy. */
static uint32_t take(struct type_subset *subset, uint32_t id)
{
    if (id && !subset->new_ids[id]) {
        *vec_add(&subset->queued) = id;
        subset->new_ids[id] = (uint32_t)subset->queued.count;
    }
    return subset->new_ids[id];
}

/* Takes the types that a copied one contains, and refers to them by their new ids. */
static void take_parts(struct type_subset *subset, struct btf_type *type)
{
    if (btf_is_composite(type)) {
        for (uint32_t i = 0; i < btf_vlen(type); i++)
            btf_members(type)[i].type = take(subset, btf_members(type)[i].type);
    } else if (btf_is_array(type)) {
        btf_array(type)->type = take(subset, btf_array(type)->type);
        btf_array(type)->index_type = take(subset, btf_array(type)->index_type);
    } else if (btf_is_ptr(type)) {
        type->type = 0;
    } else if (btf_is_func_proto(type)) {
        type->type = 0;
        for (uint32_t i = 0; i < btf_vlen(type); i++)
            btf_params(type)[i].type = 0;
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
        type->type = take(subset, type->type);
    }
}

static int copy_types(struct btf *copy, const struct btf *kernel, const struct btf *object)
{
    struct type_names names = list_names(object);
    const uint32_t count = btf__type_cnt(kernel);
    struct type_subset subset = {.new_ids = xcalloc(count, sizeof(*subset.new_ids))};
    for (uint32_t id = 1; id < count; id++) {
        const char *name = relocatable_name(kernel, id);
        if (name &&
            bsearch(&name, names.sorted.items, names.sorted.count, sizeof(name), compare_names))
            take(&subset, id);
    }
    int added = 0;
    for (size_t i = 0; i < subset.queued.count && added >= 0; i++) {
        added = btf__add_type(copy, kernel, btf__type_by_id(kernel, subset.queued.items[i]));
        if (added > 0)
            take_parts(&subset, (struct btf_type *)btf__type_by_id(copy, (uint32_t)added));
    }
    vec_foreach(name, &names.sorted)
        free(*name);
    vec_fini(&names.sorted);
    vec_fini(&subset.queued);
    free(subset.new_ids);
    return added < 0 ? added : 0;
}

static int write_to_memory(const struct btf *btf)
{
    __u32 size_bytes = 0;
    const void *bytes = btf__raw_data(btf, &size_bytes);
    const int fd = bytes ? memfd_create("btf", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return -errno;
    if (write(fd, bytes, size_bytes) == (ssize_t)size_bytes)
        return fd;
    close(fd);
    return -ENOMEM;
}

int relocation_btf_open(const struct btf *kernel, const struct btf *object)
{
    struct btf *copy = btf__new_empty();
    if (!copy)
        return -errno;
    int result = copy_types(copy, kernel, object);
    if (!result)
        result = write_to_memory(copy);
    btf__free(copy);
    return result;
}
