#include "kube/cdi.h"

#include "common/log.h"
#include "common/path.h"
#include "kube/grant.h"

#include <errno.h>
#include <jansson.h>
#include <unistd.h>

/* NULL if a path is not UTF-8. */
static json_t *describe(const Kube__Grant *grant)
{
    json_t *variables = json_array();
    json_t *mounts = json_array();
    int failed = 0;
    for (size_t i = 0; i < grant->n_variables; i++) {
        const Kube__Variable *variable = grant->variables[i];
        failed |= json_array_append_new(variables,
                                        json_sprintf("%s=%s", variable->name, variable->value));
    }
    for (size_t i = 0; i < grant->n_mounts; i++) {
        const Kube__Mount *mount = grant->mounts[i];
        failed |= json_array_append_new(
            mounts, json_pack("{ss ss s[ssss]}", "hostPath", mount->host_path, "containerPath",
                              mount->container_path, "options", "ro", "nosuid", "nodev", "bind"));
    }
    json_t *specification = json_pack("{ss ss s[{ss s{so so}}]}", "cdiVersion", "0.5.0", "kind",
                                      GRANT_CDI_KIND, "devices", "name", GRANT_CDI_NAME,
                                      "containerEdits", "env", variables, "mounts", mounts);
    if (!failed)
        return specification;
    json_decref(specification);
    errno = EILSEQ;
    return NULL;
}

bool cdi_write(const struct node_options *options)
{
    struct grant grant;
    grant_for_runtime(&grant, options);
    json_t *specification = describe(&grant.message);
    /* Runtimes watch the folder, and read only *.json and *.yaml. */
    char draft[PATH_MAX] = "";
    char path[PATH_MAX];
    bool written = specification && (mkdir(options->cdi_dir, 0755) == 0 || errno == EEXIST) &&
                   path_join(draft, options->cdi_dir, "cotenant.tmp") &&
                   path_join(path, options->cdi_dir, "cotenant.json") &&
                   json_dump_file(specification, draft, JSON_INDENT(2)) == 0 &&
                   rename(draft, path) == 0;
    if (!written) {
        log_error("cannot write a CDI specification in %s: %m", options->cdi_dir);
        unlink(draft);
    }
    json_decref(specification);
    return written;
}
