#include "cli/report_outputs.h"

#include "output/json/report.h"

const struct report_output report_outputs[REPORT_OUTPUTS] = {
    [REPORT_JSON] = {"--json", "the JSON", report_json_write},
};
