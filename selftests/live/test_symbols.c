/* The names that take privileges: the kernel's, a deleted library's and a container's. */
#include "tests/record/tracker_rig.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LIBRARY_ADDRESS 0x10000000
#define JIT_ADDRESS 0x20000000

static void require_root(void)
{
    if (geteuid() != 0)
        skip_because("needs root");
}

static void kernel_addresses_get_their_names(void **state)
{
    (void)state;
    require_root();
    char *line = workshop_output("grep -m1 ' T schedule$' /proc/kallsyms");
    const uint64_t addresses[] = {strtoull(line, NULL, 16), strtoull(line, NULL, 16) + 9};
    free(line);
    struct rig *rig = rig_new();
    struct location frames[2];
    code_tracker_locate_kernel(rig->tracker, addresses, 2, frames);
    assert_int_equal(frames[1].offset, addresses[1] - 1);
    code_tracker_save(rig->tracker, false);
    assert_string_equal(rig_function(rig, frames[0])->name, "schedule");
    assert_int_equal(rig_function(rig, frames[1])->flags, FUNCTION_KERNEL);
    rig_free(rig);
}

static void a_library_replaced_before_we_came_keeps_its_names(void **state)
{
    (void)state;
    require_root();
    workshop_run(BUILD_SAMPLE "-o lib.so && " BUILD_SAMPLE "-Dwork=imp -o other.so");
    void *library = dlopen("./lib.so", RTLD_NOW);
    workshop_run("mv other.so lib.so");
    struct rig *rig = rig_new();
    const struct location location = rig_locate(rig, getpid(), (uint64_t)dlsym(library, "work"));
    dlclose(library);
    code_tracker_save(rig->tracker, false);
    assert_string_equal(rig_function(rig, location)->name, "work");
    rig_free(rig);
}

/* Process 1 of a container rooted at ./root, with a /tmp of its own, a library and JIT code. */
static int container_main(void *ready_fd)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("tmp", "root/tmp", "tmpfs", 0, NULL) || chroot("root"))
        return 1;
    const int rights = PROT_READ | PROT_EXEC;
    const int flags = MAP_PRIVATE | MAP_FIXED;
    if (mmap((void *)LIBRARY_ADDRESS, 0x2000, rights, flags, open("/lib.so", O_RDONLY), 0) ==
            MAP_FAILED ||
        mmap((void *)JIT_ADDRESS, 0x1000, rights, flags | MAP_ANON, -1, 0) == MAP_FAILED)
        return 1;
    dprintf(open("/tmp/perf-1.map", O_WRONLY | O_CREAT, 0644), "%x 10 in a box\n", JIT_ADDRESS);
    return write(*(int *)ready_fd, "", 1) == 1 ? pause() : 1;
}

static pid_t start_container(void)
{
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    char *stack = xmalloc(MIB);
    const pid_t pid =
        clone(container_main, stack + MIB, CLONE_NEWNS | CLONE_NEWPID | SIGCHLD, &ready[1]);
    free(stack);
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);
    close(ready[0]);
    return pid;
}

static void stop_container(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static void a_container_that_has_exited_keeps_its_names(void **state)
{
    (void)state;
    require_root();
    workshop_run("mkdir -p root/tmp root/usr/lib/debug && " BUILD_SAMPLE "-o full.so && "
                 "objcopy -S --add-gnu-debuglink=full.so full.so root/lib.so && "
                 "cp full.so root/usr/lib/debug/");
    const pid_t pid = start_container();
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, (uint32_t)pid);
    /* As perf reports it: by its path inside. Its size keeps map_files from being of use. */
    code_tracker_map(rig->tracker,
                     &(struct code_mapping){0, (uint32_t)pid, LIBRARY_ADDRESS, 0x3000, 0, "/lib.so",
                                            .build_id = readelf_build_id("full.so")});
    const struct location file =
        rig_locate(rig, pid, LIBRARY_ADDRESS + objdump_offset("full.so", "first_hidden"));
    const struct location jit = rig_locate(rig, pid, JIT_ADDRESS);
    stop_container(pid);
    code_tracker_save(rig->tracker, false);
    assert_string_equal(rig_function(rig, file)->name, "first_hidden");
    assert_string_equal(rig_function(rig, jit)->name, "in a box");
    rig_free(rig);
}

static void links_do_not_lead_out_of_a_container(void **state)
{
    (void)state;
    require_root();
    workshop_run("mkdir -p root/tmp && " BUILD_SAMPLE "-o outside.so && cp outside.so root/lib.so "
                 "&& ln -s $PWD/outside.so root/absolute.so && ln -s ../outside.so root/up.so");
    const pid_t pid = start_container();
    struct rig *rig = rig_new();
    code_tracker_follow_from_exec(rig->tracker, (uint32_t)pid);
    static const char *const paths[] = {"/absolute.so", "/up.so", "/../outside.so", "/lib.so"};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        code_tracker_map(rig->tracker, &(struct code_mapping){
                                           0, (uint32_t)pid, (i + 1) * MIB, 0x2000, 0, paths[i],
                                           .build_id = readelf_build_id("outside.so")});
    stop_container(pid);
    code_tracker_save(rig->tracker, true);
    const uint64_t offset = objdump_offset("outside.so", "first_hidden");
    for (uint32_t id = 1; id <= ARRAY_SIZE(paths); id++)
        assert_int_equal(rig_function(rig, (struct location){id, 0, offset})->flags,
                         id < ARRAY_SIZE(paths) ? FUNCTION_UNNAMED : 0);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        workshop_test(kernel_addresses_get_their_names),
        workshop_test(a_library_replaced_before_we_came_keeps_its_names),
        workshop_test(a_container_that_has_exited_keeps_its_names),
        workshop_test(links_do_not_lead_out_of_a_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
