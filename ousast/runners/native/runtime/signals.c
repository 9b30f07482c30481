/* Keeps a program's own handlers from hiding a fault.
 *
 * The sanitizers refuse such a handler in signal() and sigaction(), but know none of the older names, and in
 * strict ISO C the headers turn signal() into one of those. These send them through sigaction().
 */
#define _GNU_SOURCE
#include <signal.h>

static sighandler_t install(int number, sighandler_t handler, int flags) {
    struct sigaction wanted = {.sa_handler = handler, .sa_flags = flags}, earlier = {0};
    return sigaction(number, &wanted, &earlier) == 0 ? earlier.sa_handler : SIG_ERR;
}

#define THROUGH_SIGACTION(name, flags) \
    __attribute__((weak)) sighandler_t name(int number, sighandler_t handler) { return install(number, handler, flags); }
THROUGH_SIGACTION(__sysv_signal, SA_RESETHAND | SA_NODEFER)
THROUGH_SIGACTION(sysv_signal, SA_RESETHAND | SA_NODEFER)
THROUGH_SIGACTION(bsd_signal, SA_RESTART)
THROUGH_SIGACTION(ssignal, SA_RESTART)

__attribute__((weak)) sighandler_t sigset(int number, sighandler_t handler) {
    sigset_t only, blocked;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &only, &blocked);
    struct sigaction current = {0};
    sigaction(number, 0, &current);
    if (handler != SIG_HOLD && install(number, handler, 0) == SIG_ERR)
        return SIG_ERR;
    return sigismember(&blocked, number) ? SIG_HOLD : current.sa_handler;
}
