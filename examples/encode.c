/* Writes the rows of one input: encode MODEL INPUT OUT.npy */
#include <percepta/percepta.h>
#include <stdio.h>
#include <stdlib.h>

static void check(percepta_status status) {
  if (status == PERCEPTA_OK) return;
  fprintf(stderr, "%s\n", percepta_last_error());
  exit(1);
}

int main(int count, char** words) {
  if (count != 4) return 2;
  percepta_encoder* encoder = NULL;
  percepta_plan* plan = NULL;
  check(percepta_open(words[1], NULL, &encoder));
  check(percepta_plan_file(encoder, words[2], &plan));

  const percepta_plan_info* info = percepta_plan_describe(plan);
  const size_t floats = (size_t)(info->rows * info->width);
  float* rows = malloc(floats * sizeof *rows);
  check(percepta_encode(plan, rows, floats, NULL));
  check(percepta_save_npy(words[3], rows, info->rows, info->width));

  free(rows);
  percepta_plan_free(plan);
  percepta_close(encoder);
  return 0;
}
