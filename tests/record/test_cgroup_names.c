/* Each test lays out a machine's files in a folder, as systemd and the container runtimes do. */
#include "record/target/cgroup_names.h"
#include "record/target/services.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define ID_A "4f1d6b0c9a7e4d52b8c3a1e07f96d2c45b8e3a7019cd64f2e5a80b7c3d91f6e2"
#define ID_B "4f1de83a5c6b47f0912d8e7c4ab3056f1c9d2e8b7a64035fd1e2c9b8a7f60543"
#define ID_C "c07a92e4d1b85f36a0c47e9d2b1f8365e4a7c0d93b62f15e8a4d7c0b9e3f2a61"
#define POD_SLICE \
    "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod2c48a299_e1f2_4d3a.slice"
#define USER_MANAGER "/user.slice/user-1000.slice/user@1000.service"
#define CONTAINERD "/run/containerd/io.containerd.runtime.v2.task"
#define CRI_CONFIG(namespace, pod, container)                                                    \
    "{\"process\":{\"rlimits\":[{\"hard\":18446744073709551615}]},\"annotations\":{"             \
    "\"io.kubernetes.cri.sandbox-namespace\":\"" namespace "\","                                 \
                                                           "\"io.kubernetes.cri.sandbox-name\":" \
                                                           "\"" pod                              \
                                                           "\",\"io.kubernetes.cri.container-"   \
                                                           "name\":\"" container "\"}}"

struct machine {
    char root[64];
    struct arena arena;
    const char *mount; /* of the hierarchy that is expected to be chosen */
    bool is_v2;
};

static char *make_folder(struct machine *machine, const char *mount, const char *path)
{
    char *whole = arena_printf(&machine->arena, "%s%s%s/", machine->root, mount, path);
    for (char *slash = whole; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        assert_true(mkdir(whole, 0700) == 0 || errno == EEXIST);
    }
    whole[strlen(whole) - 1] = '\0';
    return whole;
}

static void write_file(struct machine *machine, const char *folder, const char *name,
                       const char *text)
{
    FILE *file =
        fopen(arena_printf(&machine->arena, "%s/%s", make_folder(machine, "", folder), name), "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void make_cgroup(struct machine *machine, const char *path)
{
    make_folder(machine, machine->mount, path);
    if (!machine->is_v2) {
        make_folder(machine, "/sys/fs/cgroup/systemd", path);
        make_folder(machine, "/sys/fs/cgroup/cpu,cpuacct", path);
    }
}

static struct machine *new_machine(void **state, const char *mounts, const char *cgroups)
{
    struct machine *machine = *state = xcalloc(1, sizeof(*machine));
    snprintf(machine->root, sizeof(machine->root), "/tmp/hybridtrace-test-XXXXXX");
    assert_non_null(mkdtemp(machine->root));
    write_file(machine, "/proc/self", "mountinfo", mounts);
    write_file(machine, "/proc/self", "cgroup", cgroups);
    return machine;
}

static int with_v2(void **state)
{
    struct machine *machine = new_machine(
        state,
        "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
        "90 22 0:26 /lxc.payload.db /srv/a\\040b rw - cgroup2 cgroup2 rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n",
        "0::/init.scope\n");
    machine->mount = "/sys/fs/cgroup";
    machine->is_v2 = true;
    return 0;
}

static int with_v1(void **state)
{
    struct machine *machine =
        new_machine(state,
                    "31 30 0:27 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n"
                    "32 30 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
                    "33 30 0:29 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n",
                    "7:pids:/init.scope\n4:cpu,cpuacct:/\n1:name=systemd:/init.scope\n");
    machine->mount = "/sys/fs/cgroup/pids";
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_machine(void **state)
{
    struct machine *machine = *state;
    const int result = nftw(machine->root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    arena_fini(&machine->arena);
    free(machine);
    return result;
}

static void assert_resolves(struct machine *machine, const char *name, const char *path)
{
    struct cgroup_ref found = {0};
    struct error error;
    if (cgroup_resolve_under(machine->root, name, &found, &error))
        fail_msg("%s", error.message);
    const char *directory = make_folder(machine, machine->mount, path);
    struct stat status;
    assert_int_equal(stat(directory, &status), 0);
    assert_string_equal(found.path, path);
    assert_string_equal(found.directory, directory);
    assert_int_equal(found.id, status.st_ino);
    assert_int_equal(found.is_v2, machine->is_v2);
    assert_string_equal(found.controller, machine->is_v2 ? "" : "pids");
    assert_int_equal(found.hierarchy_id, machine->is_v2 ? 0 : 7);
}

static void assert_refused(struct machine *machine, const char *name, int code, const char *hint)
{
    struct cgroup_ref found;
    struct error error;
    assert_int_equal(cgroup_resolve_under(machine->root, name, &found, &error), -code);
    if (!strstr(error.message, hint))
        fail_msg("'%s' lacks '%s'", error.message, hint);
}

/* `expected` is the name, unit, container and pod, with "-" for none. */
static void assert_service(struct machine *machine, const char *path, const char *expected)
{
    const struct service service = service_of_cgroup(machine->root, path, &machine->arena);
    const enum service_part shown[] = {SERVICE_NAME, SERVICE_UNIT, SERVICE_CONTAINER, SERVICE_POD};
    const char *text = "";
    for (size_t i = 0; i < ARRAY_SIZE(shown); i++)
        text = arena_printf(&machine->arena, "%s%s%s", text, i ? " " : "",
                            service.parts[shown[i]] ? service.parts[shown[i]] : "-");
    assert_string_equal(text, expected);
}

static void finds_systemd_units(void **state)
{
    struct machine *machine = *state;
    const char *cluster = "/system.slice/system-postgresql.slice/postgresql@15-main.service";
    make_cgroup(machine, cluster);
    make_cgroup(machine, "/system.slice/nginx.service/workers");
    make_cgroup(machine, "/system.slice/_cpu.service");
    make_cgroup(machine, "/system.slice/dbus.service");
    make_cgroup(machine, USER_MANAGER "/session.slice/dbus.service");
    assert_resolves(machine, "nginx", "/system.slice/nginx.service");
    assert_resolves(machine, "nginx.service", "/system.slice/nginx.service");
    assert_resolves(machine, "cpu.service", "/system.slice/_cpu.service");
    assert_resolves(machine, "system.slice", "/system.slice");
    assert_resolves(machine, "postgresql@15-main", cluster);
    assert_resolves(machine, "user@1000/dbus.service", USER_MANAGER "/session.slice/dbus.service");
    assert_refused(machine, "postgresql", ENOENT, "postgresql@15-main.service");
    assert_refused(machine, "ngnx", ENOENT, "nginx.service");
    assert_refused(machine, "dbus", ENOTUNIQ, "/system.slice/dbus.service, " USER_MANAGER);

    assert_service(machine, "/system.slice/nginx.service/workers",
                   "nginx.service nginx.service - -");
    assert_service(machine, USER_MANAGER "/session.slice/dbus.service",
                   "user@1000/dbus.service dbus.service - -");
    assert_service(machine, "/user.slice/user-1000.slice/session-4.scope",
                   "session-4.scope session-4.scope - -");
}

static void finds_paths(void **state)
{
    struct machine *machine = *state;
    make_cgroup(machine, "/batch/nightly");
    assert_resolves(machine, "/batch/nightly", "/batch/nightly");
    assert_resolves(machine, "batch/nightly/", "/batch/nightly");
    assert_resolves(machine, make_folder(machine, machine->mount, "/batch/../batch"), "/batch");
    assert_refused(machine, "nightly", ENOENT, "/batch/nightly");
    assert_refused(machine, "/tmp", ENOENT, "'/tmp'");
    assert_refused(machine, "", ENOENT, "systemd-cgls");
    assert_refused(machine, "\033[2Jzzzzzz", ENOENT, "\\x1b");
    assert_service(machine, "/batch/nightly", "/batch/nightly - - -");
    assert_service(machine, "/", "- - - -");
}

static void keeps_the_hierarchy_of_a_directory(void **state)
{
    struct machine *machine = *state;
    make_cgroup(machine, "/batch");
    struct cgroup_ref found;
    struct error error;
    assert_int_equal(
        cgroup_resolve_under(machine->root,
                             make_folder(machine, "/sys/fs/cgroup/cpu,cpuacct", "/batch"), &found,
                             &error),
        0);
    assert_string_equal(found.controller, "cpu");
    assert_int_equal(found.hierarchy_id, 4);
}

static void finds_docker_containers(void **state)
{
    struct machine *machine = *state;
    make_cgroup(machine, "/system.slice/docker-" ID_A ".scope");
    make_cgroup(machine, "/docker/" ID_B "/system.slice/cron.service");
    make_cgroup(machine, "/docker/" ID_C);
    make_cgroup(machine, "/system.slice/web.service");
    write_file(machine, "/var/lib/docker/containers/" ID_A, "config.v2.json",
               "{\"ID\":\"" ID_A "\",\"Config\":{\"Labels\":{}},\"Name\":\"/web\"}");
    write_file(machine, "/etc/docker", "daemon.json", "{\"data-root\": \"/data/docker\"}");
    write_file(machine, "/data/docker/containers/" ID_B, "config.v2.json", "{\"Name\":\"/cache\"}");
    write_file(machine, "/var/lib/docker/containers/" ID_C, "config.v2.json", "{\"Name\":[1,");
    assert_resolves(machine, "cache", "/docker/" ID_B);
    assert_resolves(machine, ID_A, "/system.slice/docker-" ID_A ".scope");
    assert_resolves(machine, "4f1d6", "/system.slice/docker-" ID_A ".scope");
    assert_resolves(machine, "c07a92e4d1b8", "/docker/" ID_C);
    assert_refused(machine, "4f1d", ENOTUNIQ, "cache (4f1de83a5c6b), web (4f1d6b0c9a7e)");
    assert_refused(machine, "web", ENOTUNIQ, "/system.slice/web.service, web (4f1d6b0c9a7e)");
    assert_refused(machine, "cahce", ENOENT, "cache");

    assert_service(machine, "/system.slice/docker-" ID_A ".scope",
                   "web docker-" ID_A ".scope web -");
    assert_service(machine, "/docker/" ID_B "/system.slice/cron.service", "cache - cache -");
    assert_service(machine, "/docker/" ID_C, "c07a92e4d1b8 - - -");
}

static void finds_kubernetes_pods(void **state)
{
    struct machine *machine = *state;
    const char *plain = "/kubepods/besteffort/pod7d1c0f52-93aa/" ID_C;
    make_cgroup(machine, POD_SLICE "/cri-containerd-" ID_A ".scope");
    make_cgroup(machine, POD_SLICE "/cri-containerd-" ID_B ".scope");
    make_cgroup(machine, plain);
    write_file(machine, CONTAINERD "/k8s.io/" ID_A, "config.json",
               CRI_CONFIG("shop", "db-0", "postgres"));
    write_file(machine, CONTAINERD "/k8s.io/" ID_B, "config.json",
               CRI_CONFIG("shop", "db-0", "exporter"));
    write_file(machine, "/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/" ID_C,
               "config.json", CRI_CONFIG("test", "db-0", "postgres"));
    assert_resolves(machine, "exporter", POD_SLICE "/cri-containerd-" ID_B ".scope");
    assert_resolves(machine, "test/db-0/postgres", plain);
    assert_resolves(machine, "shop/db-0", POD_SLICE);
    assert_refused(machine, "db-0", ENOTUNIQ, "shop/db-0, test/db-0");
    assert_refused(machine, "postgres", ENOTUNIQ, "shop/db-0/postgres (4f1d6b0c9a7e), test/");

    assert_service(machine, plain, "test/db-0/postgres - postgres test/db-0");
    assert_service(machine,
                   "/system.slice/containerd.service/"
                   "kubepods-burstable-pod2c48a299_e1f2_4d3a.slice:cri-containerd:" ID_A,
                   "shop/db-0/postgres containerd.service postgres shop/db-0");
}

static void finds_podman_containers(void **state)
{
    struct machine *machine = *state;
    make_cgroup(machine, "/machine.slice/libpod-" ID_A ".scope/container");
    make_cgroup(machine, "/machine.slice/libpod-conmon-" ID_A ".scope");
    make_cgroup(machine, "/libpod_parent/libpod-" ID_B);
    make_cgroup(machine, USER_MANAGER "/user.slice/libpod-" ID_C ".scope");
    write_file(machine, "/var/lib/containers/storage/overlay-containers", "containers.json",
               "[{\"id\":\"" ID_A "\",\"names\":[\"queue\"]},7]");
    write_file(machine, "/var/lib/containers/storage/vfs-containers", "volatile-containers.json",
               "[{\"id\":\"" ID_B "\",\"names\":[\"once\"]}]");
    write_file(machine, "/etc", "passwd", "root:x:0:0::/root:/bin/sh\nu:x:1000:1000::/home/u:\n");
    write_file(machine, "/home/u/.local/share/containers/storage/overlay-containers",
               "containers.json", "[{\"id\":\"" ID_C "\",\"names\":[\"mine\"]}]");
    assert_resolves(machine, "queue", "/machine.slice/libpod-" ID_A ".scope");
    assert_resolves(machine, "4f1d6", "/machine.slice/libpod-" ID_A ".scope");
    assert_resolves(machine, "once", "/libpod_parent/libpod-" ID_B);
    assert_resolves(machine, "mine", USER_MANAGER "/user.slice/libpod-" ID_C ".scope");
    assert_service(machine, "/machine.slice/libpod-conmon-" ID_A ".scope",
                   "libpod-conmon-" ID_A ".scope libpod-conmon-" ID_A ".scope - -");
}

static void finds_other_runtimes(void **state)
{
    struct machine *machine = *state;
    make_cgroup(machine, POD_SLICE "/crio-" ID_A ".scope");
    make_cgroup(machine, "/default/" ID_B);
    make_cgroup(machine, "/lxc.payload.mail/init.scope");
    write_file(machine, "/run/containers/storage/overlay-containers/" ID_A "/userdata",
               "config.json",
               "{\"annotations\":{\"io.kubernetes.pod.namespace\":\"shop\","
               "\"io.kubernetes.pod.name\":\"api-1\",\"io.kubernetes.container.name\":\"app\"}}");
    write_file(machine, "/var/lib/containers/storage/overlay-containers", "containers.json",
               "[{\"id\":\"" ID_A "\",\"names\":[\"k8s_app_api-1_shop_2c48_0\"]}]");
    write_file(machine, CONTAINERD "/default/" ID_B, "config.json",
               "{\"annotations\":{\"nerdctl/name\":\"proxy\"}}");
    assert_resolves(machine, "app", POD_SLICE "/crio-" ID_A ".scope");
    assert_resolves(machine, "api-1", POD_SLICE);
    assert_resolves(machine, "proxy", "/default/" ID_B);
    assert_resolves(machine, "mail", "/lxc.payload.mail");
    assert_service(machine, "/lxc.payload.mail/init.scope", "mail - mail -");
}

#define UNDER(version, test)                                                 \
    {                                                                        \
#test "_under_" #version, test, with_##version, remove_machine, NULL \
    }
#define UNDER_BOTH(test) UNDER(v1, test), UNDER(v2, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNDER_BOTH(finds_systemd_units),
        UNDER_BOTH(finds_paths),
        UNDER(v1, keeps_the_hierarchy_of_a_directory),
        UNDER_BOTH(finds_docker_containers),
        UNDER_BOTH(finds_kubernetes_pods),
        UNDER_BOTH(finds_podman_containers),
        UNDER_BOTH(finds_other_runtimes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
