#include "cli/disk_budget.h"
#include "tests/support/unit.h"

#include <unistd.h>

#define SNAPSHOT_BYTES 100

struct fixture {
    char folder[32];
    struct disk_budget budget;
};

/* In an empty folder, with room for three snapshots. */
static int set_up(void **state)
{
    struct fixture *fixture = *state = xmalloc(sizeof(*fixture));
    *fixture = (struct fixture){"/tmp/hybridtrace-test-XXXXXX", {.limit_bytes = 350}};
    return mkdtemp(fixture->folder) ? chdir(fixture->folder) : -1;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    for (char name[2] = "1"; name[0] <= '9'; name[0]++)
        unlink(name);
    const int result = chdir("/") || rmdir(fixture->folder);
    disk_budget_fini(&fixture->budget);
    free(fixture);
    return result;
}

static struct output_file *write_file(uint32_t number, off_t size_bytes)
{
    const char name[] = {(char)('0' + number), '\0'};
    struct output_file *file = NULL;
    struct error error;
    assert_int_equal(output_file_open(name, &file, &error), 0);
    assert_int_equal(ftruncate(output_file_fd(file), size_bytes), 0);
    assert_int_equal(output_file_commit(file, &error), 0);
    return file;
}

static void add(struct fixture *fixture, uint32_t number, uint64_t severity, bool must_stay)
{
    struct output_file *file = write_file(number, SNAPSHOT_BYTES);
    disk_budget_add(&fixture->budget,
                    &(struct written_snapshot){number, severity, must_stay, {file}});
    output_file_close(file);
}

static void assert_left(const char *expected)
{
    char found[10] = "";
    size_t count = 0;
    for (char name[2] = "1"; name[0] <= '9'; name[0]++)
        if (access(name, F_OK) == 0)
            found[count++] = name[0];
    assert_string_equal(found, expected);
}

static void the_mildest_goes_and_of_equals_the_latest(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, 1, 20, false);
    add(fixture, 2, 10, false);
    add(fixture, 3, 20, false);
    assert_left("123");
    assert_int_equal(disk_budget_least_severity(&fixture->budget), 0);
    add(fixture, 4, 30, false);
    assert_left("134");
    assert_int_equal(disk_budget_least_severity(&fixture->budget), 21);
    add(fixture, 5, 20, false);
    assert_left("134");
    add(fixture, 6, 25, false);
    assert_left("146");
}

static void a_new_crash_displaces_the_one_before_it(void **state)
{
    for (uint32_t number = 1; number <= 5; number++)
        add(*state, number, UINT64_MAX, true);
    assert_left("125");
}

static void a_file_that_has_been_replaced_is_not_removed(void **state)
{
    add(*state, 1, 10, false);
    output_file_close(write_file(1, SNAPSHOT_BYTES));
    for (uint32_t number = 2; number <= 4; number++)
        add(*state, number, 20, false);
    assert_left("1234");
}

#define in_folder(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_folder(the_mildest_goes_and_of_equals_the_latest),
        in_folder(a_new_crash_displaces_the_one_before_it),
        in_folder(a_file_that_has_been_replaced_is_not_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
