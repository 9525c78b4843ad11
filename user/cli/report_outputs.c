#include "cli/report_outputs.h"

#include "output/html/comparison.h"
#include "output/html/report.h"
#include "output/json/comparison.h"
#include "output/json/report.h"
#include "output/profile/folded.h"
#include "output/profile/pprof.h"

const struct report_output report_outputs[REPORT_OUTPUTS] = {
    [REPORT_JSON] = {"--json", "the JSON", report_json_write,
                     .write_comparison = comparison_json_write},
    [REPORT_HTML] = {"--html", "the HTML page", .write = report_html_write,
                     .write_comparison = comparison_html_write},
    [REPORT_FOLDED] = {"--folded", "the folded stacks", .write = folded_write},
    [REPORT_PPROF] = {"--pprof", "the pprof profile", .write = pprof_write},
};
