#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cJSON.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cJSON *json = cJSON_ParseWithLength((const char *)data, size);
    if (json) {
        free(size % 2 ? cJSON_Print(json) : cJSON_PrintUnformatted(json));
        cJSON_Delete(json);
    }
    return 0;
}
