#include "input/perf_data/kcore.h"

#include <errno.h>
#include <string.h>

void perf_kcore_open(struct perf_kcore *kcore, const struct recording *recording,
                     const struct notifier *notifier)
{
    if (!recording->pt.pieces.count || !recording->pt.setup.kernel)
        return;
    if (!recording->folder) {
        notify(notifier, "the kernel's calls will show as gaps; record with `perf record --kcore`");
        return;
    }
    kcore->module = module_set_get(recording->modules, recording->kernel_module);
    char *path = xasprintf("%s/kcore_dir/kcore", recording->folder);
    const int result = module_open_kcore(kcore->module, path);
    if (result)
        notify(notifier,
               "cannot read %s (%s), so the kernel's calls will show as gaps; copy the whole "
               "folder, and make it readable",
               path, result == -ENOEXEC ? "it is no core file" : strerror(-result));
    free(path);
}

/* perf copies the code before it starts, and gives what was loaded by then the time 0. */
static void add_symbol(struct perf_kcore *kcore, const struct perf_record *record)
{
    const struct code_load load = {
        .time_ns = record->origin.time_ns,
        .offset = record->ksymbol.address,
        .size_bytes = record->ksymbol.size_bytes,
        .name = record->ksymbol.name,
        .is_unload = record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER,
    };
    if (!load.time_ns || (load.is_unload && !map_get(&kcore->loaded, load.offset)))
        return;
    map_set(&kcore->loaded, load.offset, true);
    module_add_load(kcore->module, &load);
}

void perf_kcore_add(struct perf_kcore *kcore, const struct perf_record *record)
{
    if (!kcore->module)
        return;
    if (record->type == PERF_RECORD_KSYMBOL) {
        add_symbol(kcore, record);
        return;
    }
    const struct code_patch patch = {.time_ns = record->origin.time_ns,
                                     .offset = record->text_poke.address,
                                     .old_code = record->text_poke.old_bytes.next,
                                     .new_code = record->text_poke.new_bytes.next,
                                     .old_bytes = cursor_left(&record->text_poke.old_bytes),
                                     .new_bytes = cursor_left(&record->text_poke.new_bytes)};
    module_add_patch(kcore->module, &patch);
}

void perf_kcore_fini(struct perf_kcore *kcore)
{
    map_fini(&kcore->loaded);
}
