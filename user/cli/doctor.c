#include "cli/commands.h"

#include "base/output_file.h"
#include "doctor/checks.h"
#include "output/text/page.h"

#define SUBJECT_COLUMNS 14
#define VERDICT_COLUMNS 6

static void print_finding(void *any_wrong, const char *subject, enum verdict verdict,
                          const char *text)
{
    static const char *const words[] = {
        [VERDICT_OK] = "ok", [VERDICT_NO] = "no", [VERDICT_WRONG] = "WRONG"};
    *(bool *)any_wrong |= verdict == VERDICT_WRONG;
    printf("%-*s %-*s ", SUBJECT_COLUMNS, subject, VERDICT_COLUMNS, words[verdict]);
    page_wrap(&(struct page){.out = stdout}, SUBJECT_COLUMNS + VERDICT_COLUMNS + 2, text);
    fflush(stdout);
}

int command_doctor(struct error *error)
{
    bool any_wrong = false;
    checks_run(&(struct finding_sink){print_finding, &any_wrong});
    const int result = flush_stream(stdout, "standard output", error);
    return result ? result : any_wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
