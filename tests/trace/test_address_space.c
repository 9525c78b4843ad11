#include "base/map.h"
#include "tests/support/unit.h"
#include "trace/address_space.h"

#define PAGES 12
#define STEPS 300

static uint32_t module_at(const struct address_space *space, uint64_t address, uint64_t at_ns)
{
    const struct mapping *mapping = address_space_at(space, address, at_ns);
    return mapping ? mapping->module : 0;
}

/* The truth is a table of every page at every moment. */
static void every_page_has_its_mapping_at_every_moment(void **state)
{
    (void)state;
    static struct location_truth {
        uint32_t module;
        uint64_t offset;
    } truth[STEPS][PAGES];
    struct address_space space = {0};
    for (uint32_t step = 1; step < STEPS; step++) {
        const uint64_t random = hash_u64(step), first = random % PAGES;
        const uint64_t count = 1 + (random >> 16) % min_u64(PAGES - first, 4);
        if (step % 50 == 0) {
            address_space_end(&space, step, step);
            continue;
        }
        address_space_map(&space, (struct mapping){.start_ns = step,
                                                   .address = first,
                                                   .size_bytes = count,
                                                   .offset = 100,
                                                   .module = step});
        for (uint64_t page = 0; page < PAGES; page++)
            truth[step][page] = page - first < count
                                    ? (struct location_truth){step, 100 + page - first}
                                    : truth[step - 1][page];
    }
    for (uint64_t step = 0; step < STEPS; step++) {
        for (uint64_t page = 0; page < PAGES; page++) {
            const struct mapping *found = address_space_at(&space, page, step);
            assert_int_equal(found ? found->module : 0, truth[step][page].module);
            assert_int_equal(found ? mapping_offset_of(found, page) : 0, truth[step][page].offset);
        }
    }
    vec_fini(&space);
}

/* /proc is read at 50, and shows module 3 before the records of 2 and 3 have been read. */
static void records_correct_what_was_seen_ahead_of_them(void **state)
{
    (void)state;
    static const struct {
        uint64_t start_ns;
        uint32_t module;
    } reports[] = {{10, 1}, {50, 3}, {30, 2}, {40, 3}, {60, 4}};
    struct address_space space = {0};
    for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
        address_space_map(&space, (struct mapping){.start_ns = reports[i].start_ns,
                                                   .address = 8,
                                                   .size_bytes = 1,
                                                   .module = reports[i].module});
    static const uint32_t by_tens[] = {0, 1, 1, 2, 3, 3, 4};
    for (size_t i = 0; i < ARRAY_SIZE(by_tens); i++)
        assert_int_equal(module_at(&space, 8, i * 10 + 5), by_tens[i]);
    vec_fini(&space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_page_has_its_mapping_at_every_moment),
        cmocka_unit_test(records_correct_what_was_seen_ahead_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
