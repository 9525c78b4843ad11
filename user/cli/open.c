/* `hybridtrace open`: shows a timeline in Perfetto, or an HTML report, in a browser. */
#include "cli/commands.h"

#include "base/output_file.h"
#include "base/safe_open.h"
#include "base/text.h"
#include "output/fxt/view.h"
#include "viewer/browser.h"
#include "viewer/file_server.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define PERFETTO "https://ui.perfetto.dev"
/* The only local port that Perfetto's content security policy lets it read. */
#define PERFETTO_PORT 9001
#define PATIENCE_NS (600 * NS_PER_S)

struct shown_file {
    struct served_file served;
    bool is_timeline;
    struct view view;
};

static bool is_html(int fd)
{
    char start[256] = "";
    if (pread(fd, start, sizeof(start) - 1, 0) < 0)
        return false;
    const char *text = start + strspn(start, "\xef\xbb\xbf \t\r\n");
    return strncasecmp(text, "<!doctype html", strlen("<!doctype html")) == 0;
}

static int open_shown(const char *path, struct shown_file *file, struct error *error)
{
    const int fd = open_regular_file(OWN_ROOT, path);
    *file = (struct shown_file){
        .served = {.fd = fd, .path = path, .content_type = "text/html; charset=utf-8"}};
    if (fd < 0 && errno == EACCES)
        return error_set(error, EACCES, "cannot open %s: %s; use sudo, or make the file yours",
                         path, strerror(EACCES));
    if (fd < 0)
        return error_set(error, errno, "cannot open %s: %s; name a timeline or an HTML report",
                         path, errno == ENODEV ? "it is not a regular file" : strerror(errno));
    if (is_html(fd))
        return 0;
    file->is_timeline = true;
    file->served =
        (struct served_file){fd, path, "application/octet-stream", PERFETTO, PERFETTO_PORT};
    const int result = view_read(fd, &file->view);
    if (result == -ENOEXEC)
        return error_set(error, ENOEXEC,
                         "%s is neither a timeline nor an HTML report; if it is a capture or "
                         "perf's, `hybridtrace convert` makes a timeline of it",
                         path);
    if (result == -EBADMSG)
        return error_set(error, EBADMSG,
                         "the timeline %s is cut short or damaged; copy or convert it again", path);
    return result ? error_set(error, -result, "cannot read %s: %s", path, strerror(-result)) : 0;
}

/* `ts` and `dur` select a slice, which opens the verdict's tracks. */
static char *link_to(const struct shown_file *file, const struct file_address *address)
{
    struct buffer link = {0};
    const struct window zoom = file->view.zoom, selected = file->view.selected;
    buffer_printf(&link, "%s%s", file->is_timeline ? PERFETTO "/#!/?url=" : "", address->url);
    if (window_ns(zoom))
        buffer_printf(&link, "&visStart=%" PRIu64 "&visEnd=%" PRIu64 "&ts=%" PRIu64 "&dur=%" PRIu64,
                      zoom.start_ns, zoom.end_ns, selected.start_ns, window_ns(selected));
    return (char *)link.items;
}

static void print_tunnel(uint16_t port)
{
    char host[HOST_NAME_MAX + 1] = "HOST";
    gethostname(host, sizeof(host) - 1);
    const char *user = getenv("SUDO_USER");
    user = user ? user : getenv("USER");
    printf("On the machine that has your browser, run\n  ssh -N -L %u:127.0.0.1:%u %s%s%s\n"
           "and then open\n",
           port, port, user ? text_name(user, 64).text : "", user ? "@" : "",
           text_name(host, HOST_NAME_MAX).text);
}

static int invite(const struct shown_file *file, const struct file_server *server,
                  const struct notifier *notifier, struct error *error)
{
    char *link = link_to(file, &server->for_browser);
    struct error why_not;
    if (!browser_has_display()) {
        print_tunnel(server->port);
    } else if (browser_start(link, &why_not) == 0) {
        puts("Starting your browser. If it shows nothing, open");
    } else {
        notify(notifier, "%s", why_not.message);
        if (getenv("SSH_CONNECTION"))
            print_tunnel(server->port);
        else
            puts("In your browser, open");
    }
    free(link);
    link = link_to(file, &server->printed);
    printf("  %s\nThe address works once. Ctrl-C ends the wait.\n", link);
    free(link);
    return flush_stream(stdout, "standard output", error);
}

static int serve(const struct shown_file *file, const struct notifier *notifier,
                 struct error *error)
{
    struct file_server server;
    int result = file_server_init(&server, &file->served, error);
    if (result == -EADDRINUSE && file->is_timeline)
        error_format(error,
                     "port %d is in use, and Perfetto reads from no other; end what has it (`ss "
                     "-ltnp sport = %d` shows that), or drag %s onto " PERFETTO,
                     PERFETTO_PORT, PERFETTO_PORT, file->served.path);
    if (!result)
        result = invite(file, &server, notifier, error);
    if (!result)
        result = file_server_run(&server, PATIENCE_NS, error);
    if (!result)
        notify(notifier, "the browser has %s, which is no longer served", file->served.path);
    file_server_fini(&server);
    return result;
}

int command_open(const struct options *options, struct console *console, struct error *error)
{
    struct shown_file file;
    int result = open_shown(options->input_path, &file, error);
    if (!result)
        result = serve(&file, &console->notifier, error);
    close_if_open(file.served.fd);
    return result;
}
