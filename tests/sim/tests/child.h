/*
 * The simulator's tests run each program in a child, and watch the machine through NVML. The test
 * process itself never calls the driver, so every child starts fresh.
 */
#pragma once

#include "common/clock.h"

#include <cuda.h>
#include <nvml.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

/* As CMakeLists.txt sets the machine up. */
#define CARD (128 * MIB)
#define CAPACITY (CARD - 2 * MIB)
#define CONTEXT (8 * MIB)
#define PAGE (2 * MIB)

/* For children, where cmocka's assertions cannot be used. */
#define EQUAL(actual, expected) \
    child_equal(__FILE__, __LINE__, #actual, (uint64_t)(actual), (uint64_t)(expected))
#define OK(call) EQUAL(call, CUDA_SUCCESS)
void child_equal(const char *file, int line, const char *what, uint64_t actual, uint64_t expected);

/* A test that passes if the function that follows returns, in a child. */
#define CHILD_TEST(name)                                 \
    static void name##_in_child(void);                   \
    static void name(void **state)                       \
    {                                                    \
        (void)state;                                     \
        assert_int_equal(child_run(name##_in_child), 0); \
    }                                                    \
    static void name##_in_child(void)

pid_t child_start(void (*program)(void));

/* Waits until it ends or stops. Returns its exit status, or the signal negated. */
int child_wait(pid_t child);
int child_run(void (*program)(void));
void child_kill(pid_t child);

void child_open_gpu(void);
CUmemGenericAllocationHandle child_create(size_t size);

/* At a new reservation, readable and writable. */
CUdeviceptr child_map(CUmemGenericAllocationHandle handle, size_t size);
uint32_t child_read(CUdeviceptr address);

/* What NVML says about the first GPU. */
nvmlDevice_t child_gpu(void);
uint64_t child_used(void);
