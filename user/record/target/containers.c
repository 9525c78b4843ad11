#include "record/target/containers.h"

#include "base/safe_open.h"

#include <glob.h>
#include <jansson.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#define FILE_LIMIT_BYTES (4 * MIB)
#define NAME_LIMIT_BYTES 253

struct container_search {
    const char *root;
    const char *id;
    struct arena *arena;
    struct container_names found;
};

typedef void container_file_reader(struct container_search *search, const json_t *file);

/* NULL if it cannot be read. An OCI file has limits of 2^64 - 1, which overflow an integer. */
static json_t *load(const char *path)
{
    struct buffer text = {0};
    read_text_and_close(open_regular_file(OWN_ROOT, path), FILE_LIMIT_BYTES, &text);
    json_t *file = json_loadb((const char *)text.items, text.count, JSON_DECODE_INT_AS_REAL, NULL);
    vec_fini(&text);
    return file;
}

static const char *keep(const struct container_search *search, const char *name)
{
    return name && *name ? arena_text(search->arena, name, strnlen(name, NAME_LIMIT_BYTES)) : NULL;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* containerd has keys of its own; CRI-O and cri-dockerd pass on the kubelet's. */
static void read_pod(struct container_search *search, const json_t *labels)
{
    static const struct {
        const char *namespace, *pod, *container;
    } keys[] = {
        {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.cri.sandbox-name",
         "io.kubernetes.cri.container-name"},
        {"io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.container.name"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *namespace = keep(search, text_at(labels, keys[i].namespace));
        const char *pod = keep(search, text_at(labels, keys[i].pod));
        if (!namespace || !pod)
            continue;
        search->found.pod = arena_printf(search->arena, "%s/%s", namespace, pod);
        search->found.container = keep(search, text_at(labels, keys[i].container));
    }
}

static void read_oci_config(struct container_search *search, const json_t *file)
{
    const json_t *annotations = json_object_get(file, "annotations");
    search->found.container = keep(search, text_at(annotations, "nerdctl/name"));
    read_pod(search, annotations);
}

static void read_docker_config(struct container_search *search, const json_t *file)
{
    const char *name = text_at(file, "Name");
    search->found.container = keep(search, name ? name + (*name == '/') : NULL);
    read_pod(search, json_object_get(json_object_get(file, "Config"), "Labels"));
}

static void read_podman_list(struct container_search *search, const json_t *file)
{
    for (size_t i = 0; i < json_array_size(file); i++) {
        const json_t *entry = json_array_get(file, i);
        const char *id = text_at(entry, "id");
        if (id && strcmp(id, search->id) == 0)
            search->found.container =
                keep(search, json_string_value(json_array_get(json_object_get(entry, "names"), 0)));
    }
}

static bool has_found(const struct container_search *search)
{
    return search->found.container || search->found.pod;
}

/* Reads the files that match ROOT FOLDER REST, until one knows the container. */
static void look_in(struct container_search *search, const char *folder, const char *rest,
                    container_file_reader *read)
{
    if (has_found(search) || !folder)
        return;
    glob_t paths;
    if (glob(arena_printf(search->arena, "%s%s/%s", search->root, folder, rest), GLOB_BRACE, NULL,
             &paths) != 0)
        return;
    for (size_t i = 0; i < paths.gl_pathc && !has_found(search); i++) {
        json_t *file = load(paths.gl_pathv[i]);
        read(search, file);
        json_decref(file);
    }
    globfree(&paths);
}

/* From /etc/passwd alone, as getpwuid may ask a server. NULL if it is not there. */
static const char *home_of(const struct container_search *search, uint32_t uid)
{
    FILE *users = fopen(arena_printf(search->arena, "%s/etc/passwd", search->root), "re");
    if (!users)
        return NULL;
    const char *home = NULL;
    char strings[4096];
    for (struct passwd user, *next;
         !home && fgetpwent_r(users, &user, strings, sizeof(strings), &next) == 0;)
        home = user.pw_uid == uid ? keep(search, user.pw_dir) : NULL;
    fclose(users);
    return home;
}

static const char *docker_data_root(const struct container_search *search)
{
    json_t *settings = load(arena_printf(search->arena, "%s/etc/docker/daemon.json", search->root));
    const char *folder = keep(search, text_at(settings, "data-root"));
    json_decref(settings);
    return folder;
}

struct container_names container_names_read(const char *root, const char *id, uint32_t owner_uid,
                                            struct arena *arena)
{
    struct container_search search = {.root = root, .id = id, .arena = arena};
    const char *docker_config = arena_printf(arena, "containers/%s/config.v2.json", id);
    const char *podman_lists = "containers/storage/*-containers/{,volatile-}containers.json";
    look_in(&search, "/var/{lib/docker,snap/docker/common/var-lib-docker}", docker_config,
            read_docker_config);
    look_in(&search, docker_data_root(&search), docker_config, read_docker_config);
    look_in(&search, "/{run,run/k3s,run/k0s,var/snap/microk8s/common/run}",
            arena_printf(arena, "containerd/io.containerd.runtime.v2.task/*/%s/config.json", id),
            read_oci_config);
    /* CRI-O's containers are in podman's lists too, but under names made for machines. */
    look_in(&search, "/run/containers/storage",
            arena_printf(arena, "*-containers/%s/userdata/config.json", id), read_oci_config);
    look_in(&search, "/{var/lib,run}", podman_lists, read_podman_list);

    const char *home =
        owner_uid == NO_OWNER || has_found(&search) ? NULL : home_of(&search, owner_uid);
    if (home) {
        look_in(&search, arena_printf(arena, "%s/.local/share", home), podman_lists,
                read_podman_list);
        look_in(&search, arena_printf(arena, "%s/.local/share/docker", home), docker_config,
                read_docker_config);
    }
    return search.found;
}
