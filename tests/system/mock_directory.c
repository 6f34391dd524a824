/*
 * A directory of users, to be preloaded. Its one user is "ada", who has the caller's uid. It goes
 * by the word in the file that MOCK_DIRECTORY names: "up"; "slow"; "down", when it finds nobody; or
 * "hung", when a look-up lasts until the word changes.
 */
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static bool is(const char *state)
{
    char word[16] = "";
    const char *path = getenv("MOCK_DIRECTORY");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        abort();
    bool same = fgets(word, sizeof(word), file) && strcmp(word, state) == 0;
    fclose(file);
    return same;
}

static struct passwd *answer(bool is_ada)
{
    static struct passwd ada = {.pw_name = "ada"};
    while (is("hung"))
        usleep(2000);
    if (is("slow"))
        usleep(100000);
    ada.pw_uid = getuid();
    return is_ada && !is("down") ? &ada : NULL;
}

EXPORT struct passwd *getpwnam(const char *name)
{
    return answer(strcmp(name, "ada") == 0);
}

EXPORT struct passwd *getpwuid(uid_t uid)
{
    return answer(uid == getuid());
}
