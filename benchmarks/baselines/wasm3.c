#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wasm3.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    IM3Environment environment = m3_NewEnvironment();
    IM3Module module = NULL;
    if (!m3_ParseModule(environment, &module, data, size))
        m3_FreeModule(module);
    m3_FreeEnvironment(environment);
    return 0;
}
