/* Makes a driver of a program: its main gets the input on stdin, and as the file that ARGUMENTS may name. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **environ;
int ousast_main(int argc, char **argv, char **env);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const arguments[] = {ARGUMENTS};
    enum { COUNT = sizeof arguments / sizeof *arguments };
    static char *copies[COUNT];
    static int first_free;

    /* The previous run may have left by exit(), with its files open. */
    for (int leaked = first_free; first_free && close(leaked) == 0; leaked++) {}
    int file = first_free = open("input", O_WRONLY | O_CREAT, 0644);
    (void)!write(file, data, size);
    (void)!ftruncate(file, size);
    close(file);
    if (!freopen("input", "rb", stdin))
        abort();

    char *argv[COUNT + 1] = {NULL};
    for (int index = 0; index < COUNT; index++) {
        free(copies[index]);
        argv[index] = copies[index] = strdup(arguments[index]);
    }
    optind = 0;
    ousast_main(COUNT, argv, environ);
    return 0;
}
