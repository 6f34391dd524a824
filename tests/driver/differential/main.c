/*
 * differential SEED ROUNDS
 *
 * Prints "ready", makes random driver calls on several threads, and prints each thread's statuses
 * and hashes of what it read. So that another program can evict it along the way, each line on its
 * input lets one round begin, and it ends only with that input. After that, rounds do not wait.
 */
#include "actor.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#define ACTORS 3
#define STEPS_PER_ROUND 30

static struct player {
    struct actor actor;
    pthread_t thread;
    sem_t permits;
    char *text;
    size_t length;
} players[ACTORS];
static uint64_t rounds;

/* A step that is listed twice is drawn twice as often. */
static actor_step *const steps[] = {
    memory_free,  memory_free,   memory_free, memory_remap, memory_tune_pool,
    memory_query, memory_misuse, work_kernel, work_kernel,  work_memset,
    work_memset,  work_copy,     work_copy,   work_write,   work_read,
    work_capture, work_capture,  work_replay, work_replay,  work_replay,
};

static void take_step(struct actor *actor, struct buffer *buffer, actor_step *step)
{
    CUstream stream = actor_stream(actor);
    if (!buffer->address) {
        memory_allocate(actor, buffer, stream);
        return;
    }
    actor_claim(actor, buffer, stream);
    step(actor, buffer, stream);
}

static void *play(void *argument)
{
    struct player *player = argument;
    struct actor *actor = &player->actor;
    MUST(cuCtxSetCurrent(gpu.context));
    for (uint64_t round = 0; round < rounds; round++) {
        sem_wait(&player->permits);
        actor_note(actor, "round", round);
        for (int i = 0; i < STEPS_PER_ROUND; i++) {
            struct buffer *buffer = &actor->buffers[actor_draw(actor, ACTOR_BUFFERS)];
            take_step(actor, buffer, steps[actor_draw(actor, COUNT_OF(steps))]);
        }
    }
    for (size_t i = 0; i < ACTOR_BUFFERS; i++)
        if (actor->buffers[i].address)
            take_step(actor, &actor->buffers[i], memory_free);
    for (size_t i = 0; i < ACTOR_STREAMS; i++)
        CALL(cuStreamSynchronize, actor->streams[i]);
    return NULL;
}

static void prepare(struct player *player, uint64_t seed)
{
    struct actor *actor = &player->actor;
    uint64_t bits = kernels_pattern((uint64_t)(player - players), seed);
    for (size_t i = 0; i < COUNT_OF(actor->random); i++)
        actor->random[i] = (unsigned short)(bits >> (16 * (i + 1)));
    actor->transcript = open_memstream(&player->text, &player->length);
    actor->pageable = malloc(ACTOR_HOST_BYTES);
    REQUIRE(actor->transcript && actor->pageable);
    MUST(cuMemAllocHost((void **)&actor->pinned, ACTOR_HOST_BYTES));
    for (size_t i = 0; i < ACTOR_STREAMS - 1; i++)
        actor->streams[i] = gpu_stream();
    MUST(cuEventCreate(&actor->event, CU_EVENT_DISABLE_TIMING));
    CUmemPoolProps properties = gpu_pool_properties();
    MUST(cuMemPoolCreate(&actor->pool, &properties));
    sem_init(&player->permits, 0, 0);
}

static void permit_round(void)
{
    for (size_t i = 0; i < ACTORS; i++)
        sem_post(&players[i].permits);
}

static bool read_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

int main(int argc, char **argv)
{
    uint64_t seed;
    if (argc != 3 || !read_number(argv[1], &seed) || !read_number(argv[2], &rounds)) {
        fputs("usage: differential SEED ROUNDS, both whole numbers\n", stderr);
        return 2;
    }
    crash_watch();
    MUST(gpu_open(0));
    for (size_t i = 0; i < ACTORS; i++) {
        prepare(&players[i], seed);
        REQUIRE(pthread_create(&players[i].thread, NULL, play, &players[i]) == 0);
    }
    puts("ready");
    for (int letter; (letter = getchar()) != EOF;)
        if (letter == '\n')
            permit_round();
    for (uint64_t round = 0; round < rounds; round++)
        permit_round();

    for (size_t i = 0; i < ACTORS; i++) {
        pthread_join(players[i].thread, NULL);
        fclose(players[i].actor.transcript);
        printf("actor %zu\n%s", i, players[i].text);
    }
    check_finish();
}
