#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "html.h"
#include "markdown.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct sd_callbacks callbacks;
    struct html_renderopt options;
    if (size < 3)
        return 0;
    struct buf input = {(char *)data + 3, size - 3};
    struct buf *output = bufnew(64);
    sdhtml_renderer(&callbacks, &options, data[0] | data[1] << 8);
    sd_markdown(output, &input, data[2], &callbacks, &options);
    bufrelease(output);
    return 0;
}
