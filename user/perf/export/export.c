#include "perf/export/export.h"

#include "capture/reader.h"
#include "perf/export/from_capture.h"
#include "perf/export/rewrite.h"
#include "perf/file/header.h"

#include <errno.h>

int export_perf_data(const struct export_job *job, struct error *error)
{
    const struct recording *recording = job->recording;
    if (capture_detect(recording->file, recording->file_bytes))
        return export_capture(job, error);
    if (perf_file_detect(recording->file, recording->file_bytes))
        return export_rewrite(job, error);
    return error_set(error, ENOTSUP,
                     "%s is perf script text, which lacks the mappings and raw data that a "
                     "perf.data holds; write a .fxt.gz, or convert the perf.data that it came from",
                     job->input_name);
}
