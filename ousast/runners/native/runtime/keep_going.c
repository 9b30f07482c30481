/* Lets libFuzzer go on past a crash, so that a shallow bug cannot starve the search behind it.
 *
 * The linker's --wrap sends libFuzzer's calls, and AddressSanitizer's verdicts on loads and stores, through
 * here. At a fault the input is saved as crashes/SITE and the execution is abandoned, before the bad access
 * happens. Abandoning can leave the library in a state that causes crashes of its own, so nothing saved here
 * counts until it has been run again in a fresh process.
 */
#define _GNU_SOURCE
#include "harness.h"
#include "mutator.h"
#include "signals.c"
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { SITES = 4096, FRAMES = 16, SITE_FRAMES = 6, REPORTING_FRAMES = 3 };
enum { MOST_OPEN_FILES = 512, TICK_MICROSECONDS = 10000, TICKS_TO_HANG = 30, TICKS_AFTER_A_HANG = 3 };

extern char __executable_start, etext;
void __real_exit(int status) __attribute__((noreturn));
int __asan_get_report_access_type(void) __attribute__((weak));
/* The C library's own, since the sanitizer's sigaction() lets no one else handle a fault. */
int __sigaction(int number, const struct sigaction *wanted, struct sigaction *earlier);

static const struct harness *harness;
static pthread_t fuzzing_thread;
static sigjmp_buf escape;
static const uint8_t *input;
static size_t input_size;
static double deadline;
static volatile sig_atomic_t running, ticks, has_faulted;

static void save_input(const char *name) {
    int file = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    (void)!write(file, input, input_size);
    close(file);
}

/* Keeps the shortest input for each stack. Shared libraries move between runs, so their frames do not count.
 * One call can both read and write out of bounds, and the exact build stops at an execution's first fault, so a write and
 * a first fault each count as a site of their own. */
static void save_crash(int site_frames, int is_write) {
    static size_t shortest[SITES];
    void *frames[FRAMES];
    uint32_t site = 2 * has_faulted + is_write;
    has_faulted = 1;
    int depth = backtrace(frames, FRAMES);
    for (int index = 0, used = 0; index < depth && used < site_frames; index++)
        if ((char *)frames[index] >= &__executable_start && (char *)frames[index] < &etext) {
            site = site * 2654435761u + (uint32_t)(uintptr_t)frames[index];
            used++;
        }
    size_t *known = &shortest[(site >> 7) % SITES];
    if (running && (*known == 0 || input_size + 1 < *known)) {
        char name[32];
        *known = input_size + 1;
        snprintf(name, sizeof name, "crashes/%08x", site);
        save_input(name);
    }
}

static void __attribute__((noreturn)) abandon(void) {
    if (!running || !pthread_equal(pthread_self(), fuzzing_thread))
        _exit(1);
    running = 0;
    siglongjmp(escape, 1);
}

static void on_fault(int signal_number) {
    save_crash(SITE_FRAMES, 0);
    abandon();
}

/* A hang that was reached once is reached again and again, so after the first there is less patience. */
static void on_tick(int signal_number) {
    static int patience = TICKS_TO_HANG;
    if (running && ++ticks >= patience) {
        if (patience == TICKS_TO_HANG)
            save_input("crashes/hang");
        patience = TICKS_AFTER_A_HANG;
        abandon();
    }
}

#define ON_BAD_ACCESS(check) \
    void __wrap___asan_report_##check(void) { on_fault(0); }
#define ON_BAD_ACCESSES(width) ON_BAD_ACCESS(load##width) ON_BAD_ACCESS(store##width)
ON_BAD_ACCESSES(1) ON_BAD_ACCESSES(2) ON_BAD_ACCESSES(4) ON_BAD_ACCESSES(8) ON_BAD_ACCESSES(16) ON_BAD_ACCESSES(_n)

/* These run where the sanitizer holds a lock, or where the execution should go on, so they only save. */
void __asan_on_error(void) { save_crash(SITE_FRAMES + REPORTING_FRAMES, __asan_get_report_access_type()); }
void __ubsan_on_report(void) { save_crash(SITE_FRAMES + REPORTING_FRAMES, 0); }
void __tsan_on_report(void *report) { save_crash(SITE_FRAMES + REPORTING_FRAMES, 0); }
void ousast_assertion_failed(void) { save_crash(SITE_FRAMES, 0); }

void __wrap_exit(int status) {
    if (running)
        abandon();
    __real_exit(status);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void start(void) {
    static char signal_stack[1 << 17];
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESTART};
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    for (size_t index = 0; index < sizeof faults / sizeof *faults; index++)
        __sigaction(faults[index], &action, NULL);
    action.sa_handler = on_tick;
    sigaction(SIGVTALRM, &action, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, TICK_MICROSECONDS}, {0, TICK_MICROSECONDS}}, NULL);
    save_crash(SITE_FRAMES, 0); /* The first backtrace loads a library, which a signal handler must not do. */
    fuzzing_thread = pthread_self();
    harness = ousast_harness(getenv("OUSAST_HARNESS"));
    deadline = now() + atof(getenv("OUSAST_SECONDS"));
}

int __wrap_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!harness)
        start();
    /* libFuzzer's own limit is in whole seconds and runs one over. This signal asks it to finish. */
    if (now() > deadline)
        return raise(SIGUSR1);
    input = data;
    input_size = size;
    ticks = has_faulted = 0;
    if (sigsetjmp(escape, 0) == 0) {
        running = 1;
        harness->run(data, size);
        running = 0;
    } else {
        /* An abandoned execution leaves its files open. Finish before no input can be saved any more. */
        int next = dup(0);
        close(next);
        if (next > MOST_OPEN_FILES)
            deadline = 0;
    }
    return 0;
}
