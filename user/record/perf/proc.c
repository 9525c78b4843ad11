#include "record/perf/proc.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Numbered as in proc(5). */
#define STAT_FIELD_STATE 3
#define STAT_FIELD_CPU 39

bool proc_read_text(const char *path, char *text, size_t size_bytes)
{
    text[0] = '\0';
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const ssize_t length = read(fd, text, size_bytes - 1);
    close(fd);
    if (length <= 0)
        return false;
    text[text[length - 1] == '\n' ? length - 1 : length] = '\0';
    return true;
}

void proc_list_threads(uint32_t pid, struct id_list *tids)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (isdigit((unsigned char)entry->d_name[0]))
            *vec_add(tids) = (uint32_t)strtoul(entry->d_name, NULL, 10);
    closedir(directory);
}

static enum thread_state state_of_letter(char letter)
{
    switch (letter) {
    case 'R':
        return THREAD_RUNNABLE;
    case 'S':
        return THREAD_SLEEPING;
    case 'D':
        return THREAD_UNINTERRUPTIBLE;
    case 'I':
        return THREAD_IDLE;
    case 'T':
        return THREAD_STOPPED;
    case 't':
        return THREAD_TRACED;
    case 'P':
        return THREAD_PARKED;
    case 'X':
    case 'Z':
        return THREAD_DEAD;
    default:
        return THREAD_UNKNOWN;
    }
}

bool proc_parse_stat(const char *text, struct thread_status *status)
{
    /* The name may hold spaces and parentheses of its own. */
    const char *name = strchr(text, '(');
    const char *name_end = strrchr(text, ')');
    if (!name || !name_end || name_end < name || name_end[1] != ' ')
        return false;
    snprintf(status->name, sizeof(status->name), "%.*s", (int)(name_end - name - 1), name + 1);
    const char *field = name_end + 1;
    status->state = state_of_letter(field[1]);
    for (int number = STAT_FIELD_STATE; field && number < STAT_FIELD_CPU; number++)
        field = strchr(field + 1, ' ');
    const uint64_t cpu = field ? strtoul(field, NULL, 10) : CPU_LIMIT;
    status->cpu = cpu < CPU_LIMIT ? (uint16_t)cpu : CPU_UNKNOWN;
    return true;
}

bool proc_thread_status(uint32_t pid, uint32_t tid, struct thread_status *status)
{
    char path[64];
    char text[1024];
    snprintf(path, sizeof(path), "/proc/%u/task/%u/stat", pid, tid);
    return proc_read_text(path, text, sizeof(text)) && proc_parse_stat(text, status);
}

void proc_parse_cpu_list(const char *text, struct id_list *cpus)
{
    while (isdigit((unsigned char)*text)) {
        char *end;
        const uint64_t first = strtoul(text, &end, 10);
        const uint64_t last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (uint64_t cpu = first; cpu <= last && cpu < CPU_LIMIT; cpu++)
            *vec_add(cpus) = (uint32_t)cpu;
        text = *end == ',' ? end + 1 : end;
    }
}

void proc_list_online_cpus(struct id_list *cpus)
{
    char text[4096];
    if (!proc_read_text("/sys/devices/system/cpu/online", text, sizeof(text)))
        snprintf(text, sizeof(text), "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    proc_parse_cpu_list(text, cpus);
}

bool has_capability(uint32_t capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, data) == 0 &&
           data[capability / 32].effective >> (capability % 32) & 1;
}
