/* The main of an exact build, which runs given inputs: harness SECONDS HARNESS... -- OFFSET:SIZE...
 *
 * Runs each part of the file `inputs` through each harness in a fresh fork, which costs far less than starting a
 * sanitizer. Case N (inputs outermost) leaves report.N.PID if a sanitizer spoke, hits.N with a flag for each edge,
 * and a line "N OUTCOME" in `outcomes`. With no inputs, it leaves `pcs`, the address of each edge.
 *
 * If OUSAST_SURVEY is set, a fork goes on to the next case for as long as it lives, and its flags add up; a case
 * that sets no new one leaves no hits. That is many times faster and good enough for coverage, but one case may
 * then be hurt by what an earlier one left behind.
 *
 * If OUSAST_AFRESH is set, each fork starts the program anew, and is told its case in OUSAST_CASE.
 */
#define _GNU_SOURCE
#include "harness.h"
#include "signals.c"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SAMPLES = 6, SAMPLE_MICROSECONDS = 15000, HURRIED_MILLISECONDS = 50, AFTERMATH_MICROSECONDS = 200000 };

extern uint8_t __start___sancov_bools[] __attribute__((weak)), __stop___sancov_bools[] __attribute__((weak));
extern uint8_t __start___sancov_pcs[] __attribute__((weak)), __stop___sancov_pcs[] __attribute__((weak));
extern int LLVMFuzzerInitialize(int *argc, char ***argv) __attribute__((weak));
extern void __asan_set_error_report_callback(void (*callback)(const char *report)) __attribute__((weak));

extern int ousast_main(int argc, char **argv, char **env) __attribute__((weak));

static char folder[PATH_MAX], hits_path[PATH_MAX + 32];
static int inputs, has_faulted;

static void save(const char *path, const uint8_t *begin, const uint8_t *end) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    (void)!write(file, begin, end - begin);
    close(file);
}

static void save_hits(void) {
    if (!has_faulted)
        save(hits_path, __start___sancov_bools, __stop___sancov_bools);
}

static void halt(int signal_number) { _exit(1); }

static void set_alarm(suseconds_t microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, microseconds}}, NULL);
}

/* AddressSanitizer calls this before it writes a report, which no alarm may cut short. */
void __asan_on_error(void) { set_alarm(0); }

/* A copy's source is checked before its destination, so the run gets a moment to show a bad write behind a read. */
static void after_report(const char *report) {
    save_hits();
    if (has_faulted++ || getenv("OUSAST_SURVEY") || !strstr(report, "READ of size"))
        _exit(1);
    signal(SIGALRM, halt);
    set_alarm(AFTERMATH_MICROSECONDS);
}

/* The linker's --wrap sends _exit here, which runs no atexit handler. */
void __real__exit(int status) __attribute__((noreturn));
void __wrap__exit(int status) {
    if (*hits_path)
        save_hits();
    __real__exit(status);
}

static void save_hits_if_new(void) {
    static size_t known;
    size_t count = 0;
    for (const uint8_t *flag = __start___sancov_bools; flag < __stop___sancov_bools; flag++)
        count += *flag;
    if (count > known)
        save_hits();
    known = count;
}

/* The frames that several samples share show which function is looping. */
static void sample_hang(int signal_number) {
    static int samples;
    __sanitizer_print_stack_trace();
    if (++samples == STACK_SAMPLES) {
        save_hits();
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
}

/* A program may refuse to overwrite what it wrote in an earlier case. */
static void enter_own_folder(int number) {
    char name[32];
    snprintf(name, sizeof name, "case.%d", number);
    mkdir(name, 0755);
    (void)!chdir(name);
}

static void run_case(int number, const struct harness *harness, const char *part, double seconds) {
    char report[sizeof hits_path];
    snprintf(report, sizeof report, "%s/report.%d", folder, number);
    snprintf(hits_path, sizeof hits_path, "%s/hits.%d", folder, number);
    __sanitizer_set_report_path(report);
    __sanitizer_set_death_callback(save_hits);

    size_t offset = atol(part), size = atol(strchr(part, ':') + 1);
    /* An empty allocation has one readable byte, so an empty input starts just past it. */
    uint8_t *data = (uint8_t *)malloc(size) + (size == 0);
    (void)!pread(inputs, data, size, offset);

    struct timeval limit = {(time_t)seconds, (suseconds_t)(seconds * 1e6) % 1000000};
    signal(SIGALRM, sample_hang);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, SAMPLE_MICROSECONDS}, limit}, NULL);
    harness->run(data, size);
    free(data - (size == 0));
}

/* The child's wait status. A child that ignores its own alarm is reported as if it had obeyed it. */
static int await(pid_t child, double seconds, const volatile int *number, const sigset_t *child_ended) {
    int status = 0;
    for (int watched = *number; waitpid(child, &status, WNOHANG) == 0; watched = *number) {
        int woken = sigtimedwait(child_ended, NULL, &(struct timespec){(time_t)seconds + 2, 0});
        if (woken < 0 && errno == EAGAIN && watched == *number) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            status = SIGALRM;
            break;
        }
    }
    kill(-child, SIGKILL);
    return status;
}

static void __attribute__((noreturn)) start_afresh(int number, char **argv) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv("OUSAST_CASE", text, 1);
    execv(argv[0], argv);
    abort();
}

static void prepare_case(int number) {
    atexit(save_hits);
    if (ousast_main && !getenv("OUSAST_SURVEY"))
        enter_own_folder(number);
}

int main(int argc, char **argv) {
    char **names = argv + 2;
    int harnesses = 0;
    while (strcmp(names[harnesses], "--") != 0)
        harnesses++;
    char **parts = names + harnesses + 1;
    int cases = harnesses * (argv + argc - parts);
    if (!getcwd(folder, sizeof folder))
        return 2;
    const char *own_case = getenv("OUSAST_CASE");
    int afresh = getenv("OUSAST_AFRESH") != NULL;
    if (__asan_set_error_report_callback)
        __asan_set_error_report_callback(after_report);
    if (!cases)
        save("pcs", __start___sancov_pcs, __stop___sancov_pcs);
    else if (LLVMFuzzerInitialize && (own_case || !afresh))
        LLVMFuzzerInitialize(&(int){1}, &(char **){(char *[]){argv[0], NULL}});
    inputs = open("inputs", O_RDONLY | O_CLOEXEC);
    if (own_case) {
        int number = atoi(own_case);
        prepare_case(number);
        run_case(number, ousast_harness(names[number % harnesses]), parts[number / harnesses], atof(argv[1]));
        exit(0);
    }

    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    signal(SIGXFSZ, SIG_IGN);
    int outcomes = open("outcomes", O_WRONLY | O_CREAT | O_APPEND, 0644);
    int *number = mmap(NULL, sizeof *number, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    for (int hanging_input = -1; *number < cases; ++*number) {
        /* An input that hangs one harness may crash another, but is not waited for twice. */
        int in_a_hurry = *number / harnesses == hanging_input;
        double seconds = in_a_hurry ? HURRIED_MILLISECONDS / 1e3 : atof(argv[1]);
        dprintf(outcomes, "%d started\n", *number);
        pid_t child = fork();
        if (child < 0)
            return 2;
        if (child == 0) {
            setpgid(0, 0);
            sigprocmask(SIG_UNBLOCK, &child_ended, NULL);
            if (afresh && !in_a_hurry)
                start_afresh(*number, argv);
            prepare_case(*number);
            for (;; ++*number) {
                run_case(*number, ousast_harness(names[*number % harnesses]), parts[*number / harnesses], seconds);
                if (!getenv("OUSAST_SURVEY") || *number + 1 == cases)
                    exit(0);
                save_hits_if_new();
                dprintf(outcomes, "%d exited\n%d started\n", *number, *number + 1);
            }
        }
        int status = await(child, seconds, number, &child_ended);
        int hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
        const char *ending = WIFSIGNALED(status) ? "killed" : "exited";
        dprintf(outcomes, "%d %s\n", *number, !hung ? ending : in_a_hurry ? "skipped" : "hung");
        if (hung)
            hanging_input = *number / harnesses;
    }
    _exit(0);
}
