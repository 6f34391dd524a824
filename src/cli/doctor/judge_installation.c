#include "cli/doctor/fact.h"
#include "cli/doctor/judge.h"

static void judge_configuration(struct findings *findings, const json_t *facts)
{
    const json_t *configuration = json_object_get(facts, "configuration");
    const json_t *daemon = json_object_get(facts, "daemon");
    bool is_served = fact_is(daemon, "state", "running") || fact_is(daemon, "state", "outside");
    if (fact_text(configuration, "problem")) {
        findings_add(findings, is_served ? FINDING_WARNING : FINDING_FAULT, "bad-configuration",
                     "The configuration is refused: %s", fact_text(configuration, "problem"));
        findings_mend(findings, "Correct it, then type: cotenantd --check");
    } else if (fact_text(configuration, "cut_short")) {
        findings_add(findings, FINDING_NOTE, "configuration-unknown",
                     "The configuration is not taken into account: %s.",
                     fact_text(configuration, "cut_short"));
    }
}

void judge_installation(struct findings *findings, const json_t *facts)
{
    const json_t *installation = json_object_get(facts, "installation"), *interposer;
    findings_begin(findings, "Installation");
    const char *problem = fact_text(installation, "library_problem");
    problem = problem ? problem : fact_text(installation, "cut_short");
    if (problem) {
        findings_add(findings, FINDING_FAULT, "no-library", "The library does not load: %s.",
                     problem);
        findings_mend(findings,
                      "Install cotenant again, and keep its bin and lib folders side by side.");
    } else {
        findings_add(findings, FINDING_OK, "library", "cotenant " COTENANT_VERSION ", with %s.",
                     fact_text(installation, "library"));
    }

    if (!fact_text(installation, "daemon_program") &&
        fact_is(json_object_get(facts, "daemon"), "state", "absent")) {
        findings_add(findings, FINDING_FAULT, "no-daemon-program",
                     "cotenantd is neither in cotenant's bin folder nor on PATH.");
        findings_mend(findings, "Install cotenant again.");
    }

    judge_configuration(findings, facts);

    size_t i;
    json_array_foreach (json_object_get(installation, "interposers"), i, interposer) {
        findings_add(findings, FINDING_WARNING, "interposer",
                     "%s is preloaded and takes CUDA calls too. Two such libraries may undo each "
                     "other's work.",
                     json_string_value(interposer));
        findings_mend(findings, "Take it out of LD_PRELOAD or /etc/ld.so.preload.");
    }
}
