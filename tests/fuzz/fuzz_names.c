/* What other processes choose: their arguments, their titles and the paths of their cgroups. */
#include "tests/fuzz/harness.h"

#include "base/alloc.h"
#include "record/identity/cgroup_lookup.h"
#include "record/identity/title_filter.h"
#include "record/target/services.h"
#include "tests/support/unit.h"

#include <string.h>

static enum path_kind find_path(void *context, const char *path)
{
    return *(const bool *)context ? (enum path_kind)(strlen(path) % 3) : PATH_MISSING;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    const struct argument_list arguments = {(const char *)data, size_bytes};
    bool has_files = false;
    const struct path_finder finder = {find_path, &has_files};
    char *numbers = title_of_arguments("", arguments, ARGS_SAFE, &finder);
    assert_true(!numbers || !numbers[strspn(numbers, " .0123456789usmhkKMG")]);
    free(numbers);
    has_files = true;
    free(title_of_arguments("name", arguments, ARGS_SAFE, &finder));
    free(title_of_arguments("name", arguments, ARGS_ALL, &finder));

    struct arena arena = {0};
    const char *first = arena_text(&arena, arguments.bytes, size_bytes);
    struct argument_words words = {0};
    argument_words_add(&words, 1, arguments);
    is_own_title(first, size_bytes);
    assert_null(title_of_own(first, 1, ARGS_NONE, &words));
    free(title_of_own(first, 1, ARGS_SAFE, &words));
    free(title_of_own(first, 2, ARGS_SAFE, &words));
    argument_words_fini(&words);

    free(service_cgroup_in(first));
    service_of_cgroup("/nonexistent", first, &arena);
    arena_fini(&arena);
    return 0;
}
