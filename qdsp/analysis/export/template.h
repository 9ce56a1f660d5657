/* Golden vectors, written by qdsp $qdsp_version.
 *
 * Model:   $model
 * Backend: $backend
 *
 * Start the model from fresh state and feed it the samples in order:
 *
 *     for (int sample = 0; sample < ${NAME}_SAMPLES; sample++) {
 *         ${name}_tensor in = ${name}_input(0, sample);
 *         memcpy(model_input, in.data, in.count * in.width);
 *         invoke_model();
 *         if (${name}_check(${name}_output(0, sample), model_output, NULL) != 0) fail();
 *     }
 */
#ifndef ${NAME}_QDSP_H
#define ${NAME}_QDSP_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ${NAME}_FORMAT_VERSION $format_version
#define ${NAME}_SAMPLES $samples

$arrays
/* One sample of one tensor: `count` values of `width` bytes. `data` is NULL if there is none. */
typedef struct {
    const void *data;
    size_t count;
    size_t width;
} ${name}_tensor;

static inline ${name}_tensor ${name}_row(const void *rows, size_t bytes, size_t width, int sample)
{
    ${name}_tensor row;
    int exists = rows != NULL && sample >= 0 && sample < ${NAME}_SAMPLES;
    row.data = exists ? (const char *)rows + (size_t)sample * bytes : NULL;
    row.count = exists ? bytes / width : 0;
    row.width = width;
    return row;
}

#define ${NAME}_RETURN(rows) return ${name}_row(rows, sizeof rows[0], sizeof rows[0][0], sample)

static inline ${name}_tensor ${name}_input(int number, int sample)
{
    switch (number) {
$input_cases    default: return ${name}_row(NULL, 0, 0, sample);
    }
}

static inline ${name}_tensor ${name}_output(int number, int sample)
{
    switch (number) {
$output_cases    default: return ${name}_row(NULL, 0, 0, sample);
    }
}

static inline ${name}_tensor ${name}_layer(int number, int sample)
{
    switch (number) {
$layer_cases    default: return ${name}_row(NULL, 0, 0, sample);
    }
}

#undef ${NAME}_RETURN

/* The number of values in `actual` whose bits differ, or -1 if either side is missing.
 * If one differs and `first` is not NULL, it receives the index of the first. */
static inline long ${name}_check(${name}_tensor golden, const void *actual, size_t *first)
{
    long mismatches = 0;
    size_t i;
    if (golden.data == NULL || actual == NULL) return -1;
    for (i = 0; i < golden.count; i++) {
        size_t at = i * golden.width;
        if (memcmp((const char *)golden.data + at, (const char *)actual + at, golden.width) != 0) {
            if (mismatches == 0 && first != NULL) *first = i;
            mismatches++;
        }
    }
    return mismatches;
}

#endif
