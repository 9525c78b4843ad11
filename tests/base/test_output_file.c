#include "base/output_file.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOBODY 65534

/* Each test runs in an empty folder of its own. */
static int enter_folder(void **state)
{
    char *folder = strdup("/tmp/hybridtrace-test-XXXXXX");
    *state = folder;
    umask(022);
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    const int result = chdir("/") || nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

static size_t count_entries(void)
{
    glob_t found;
    assert_int_equal(glob("*", GLOB_PERIOD, NULL, &found), 0);
    const size_t count = found.gl_pathc - 2;
    globfree(&found);
    return count;
}

static void assert_holds(const char *path, const char *expected)
{
    char text[64] = "";
    const int fd = open(path, O_RDONLY);
    assert_true(read(fd, text, sizeof(text) - 1) >= 0);
    close(fd);
    assert_string_equal(text, expected);
}

static struct output_file *open_with(const char *path, const char *text)
{
    struct output_file *file;
    struct error error;
    assert_int_equal(output_file_open(path, &file, &error), 0);
    assert_int_equal(write_all(output_file_fd(file), text, strlen(text)), 0);
    return file;
}

static void commit_and_close(struct output_file *file)
{
    struct error error;
    assert_int_equal(output_file_commit(file, &error), 0);
    output_file_close(file);
}

static void assert_refused(const char *path, int code, const char *remedy)
{
    struct output_file *file;
    struct error error;
    assert_int_equal(output_file_open(path, &file, &error), -code);
    assert_null(file);
    assert_non_null(strstr(error.message, path));
    assert_non_null(strstr(error.message, remedy));
}

static void an_earlier_file_stays_until_the_commit(void **state)
{
    (void)state;
    commit_and_close(open_with("out", "old"));
    output_file_close(open_with("out", "discarded"));
    struct output_file *file = open_with("out", "new");
    assert_false(output_file_is_in_place(file));
    assert_holds("out", "old");
    commit_and_close(file);
    assert_holds("out", "new");
    assert_int_equal(count_entries(), 1);
    struct stat status;
    assert_int_equal(stat("out", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void a_committed_file_can_still_grow(void **state)
{
    (void)state;
    struct error error;
    struct output_file *file = open_with("out", "a");
    assert_int_equal(output_file_commit(file, &error), 0);
    assert_int_equal(write_all(output_file_fd(file), "b", 1), 0);
    commit_and_close(file);
    assert_holds("out", "ab");
}

static void a_shown_file_gives_way_to_the_earlier_one_unless_committed(void **state)
{
    (void)state;
    struct error error;
    commit_and_close(open_with("out", "old"));
    struct output_file *file = open_with("out", "new");
    assert_int_equal(output_file_show(file, &error), 0);
    assert_holds("out", "new");
    assert_int_equal(count_entries(), 2);
    output_file_close(file);
    assert_holds("out", "old");

    file = open_with("out", "new");
    assert_int_equal(output_file_show(file, &error), 0);
    commit_and_close(file);
    assert_holds("out", "new");
    assert_int_equal(count_entries(), 1);
}

static void our_own_links_to_folders_are_followed(void **state)
{
    (void)state;
    assert_int_equal(symlink(".", "here"), 0);
    assert_int_equal(symlink("/proc/self/cwd/here", "absolute"), 0);
    commit_and_close(open_with("here//absolute/out", "new"));
    assert_holds("out", "new");
    assert_int_equal(symlink("loop", "loop"), 0);
    assert_refused("loop/out", ELOOP, "Choose another");
    assert_refused("out/out", ENOTDIR, "Create the folder");
}

static void a_failed_commit_leaves_nothing_behind(void **state)
{
    (void)state;
    struct error error;
    struct output_file *file = open_with("out", "new");
    assert_int_equal(mkdir("out", 0700), 0);
    assert_int_equal(output_file_commit(file, &error), -EISDIR);
    output_file_close(file);
    assert_int_equal(count_entries(), 1);
}

static void bad_places_are_refused_with_a_remedy(void **state)
{
    (void)state;
    assert_refused("missing/out", ENOENT, "Create the folder");
    assert_refused(".", EISDIR, "Name a file");
    assert_refused("./", EISDIR, "Name a file");
    assert_refused("", EISDIR, "Name a file");
    char long_name[300] = "";
    memset(long_name, 'x', sizeof(long_name) - 1);
    assert_refused(long_name, ENAMETOOLONG, "Choose another");

    const uid_t user = geteuid();
    assert_int_equal(chmod(".", 0555), 0);
    assert_int_equal(seteuid(user ? user : NOBODY), 0);
    assert_refused("out", EACCES, "may write to");
    assert_int_equal(seteuid(user), 0);
}

static void links_are_never_written_through(void **state)
{
    (void)state;
    commit_and_close(open_with("precious", "kept"));
    assert_int_equal(symlink("precious", "before"), 0);
    assert_refused("before", ELOOP, "symbolic link");

    struct output_file *file = open_with("during", "new");
    assert_int_equal(symlink("precious", "during"), 0);
    commit_and_close(file);
    assert_int_equal(link("precious", "hard"), 0);
    commit_and_close(open_with("hard", "new"));
    assert_holds("during", "new");
    assert_holds("precious", "kept");
}

static void a_fifo_needs_its_reader(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_refused("fifo", ENXIO, "Start its reader");
    const int reader = open("fifo", O_RDONLY | O_NONBLOCK);
    struct output_file *file = open_with("fifo", "hello");
    assert_true(output_file_is_in_place(file));
    commit_and_close(file);
    char text[8];
    assert_int_equal(read(reader, text, sizeof(text)), 5);
    close(reader);
}

static void devices_and_descriptors_are_written_in_place(void **state)
{
    (void)state;
    struct output_file *null = open_with("/dev/null", "gone");
    assert_true(output_file_is_in_place(null));
    commit_and_close(null);

    commit_and_close(open_with("log", "first "));
    const int saved = dup(STDOUT_FILENO), log = open("log", O_WRONLY | O_APPEND);
    fflush(stdout);
    dup2(log, STDOUT_FILENO);
    struct output_file *file = open_with("/dev/stdout", "second");
    dup2(saved, STDOUT_FILENO);
    commit_and_close(file);
    close(saved);
    close(log);
    assert_holds("log", "first second");
    assert_refused("/dev/fd/999", EBADF, "Choose another");
}

static void under_sudo_the_file_is_the_callers(void **state)
{
    (void)state;
    setenv("SUDO_UID", "1234", true);
    setenv("SUDO_GID", "5678", true);
    commit_and_close(open_with("out", "mine"));
    unsetenv("SUDO_UID");
    unsetenv("SUDO_GID");
    struct stat status;
    assert_int_equal(stat("out", &status), 0);
    /* Only root acts on the variables. */
    assert_int_equal(status.st_uid, geteuid() ? geteuid() : 1234);
    assert_int_equal(status.st_gid, geteuid() ? getegid() : 5678);
}

#define in_folder(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_folder(an_earlier_file_stays_until_the_commit),
        in_folder(a_committed_file_can_still_grow),
        in_folder(a_shown_file_gives_way_to_the_earlier_one_unless_committed),
        in_folder(our_own_links_to_folders_are_followed),
        in_folder(a_failed_commit_leaves_nothing_behind),
        in_folder(bad_places_are_refused_with_a_remedy),
        in_folder(links_are_never_written_through),
        in_folder(a_fifo_needs_its_reader),
        in_folder(devices_and_descriptors_are_written_in_place),
        in_folder(under_sudo_the_file_is_the_callers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
