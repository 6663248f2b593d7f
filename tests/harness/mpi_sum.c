// Sums the ranks' numbers, counted from 1, and fails unless the sum fits a world of SIZE.
//
//   mpi_sum SIZE [RANK abort CODE | RANK exit CODE]
//
// With RANK, that rank leaves between MPI_Init and the sum.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  int rank, size, sum, neighbours;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc == 5 && atoi(argv[2]) == rank) {
    if (strcmp(argv[3], "abort") == 0) MPI_Abort(MPI_COMM_WORLD, atoi(argv[4]));
    exit(atoi(argv[4]));
  }
  const int number = rank + 1;
  MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &neighbours);
  MPI_Comm_free(&node);
  printf("rank %d of %d, %d here, sum %d\n", rank, size, neighbours, sum);
  MPI_Finalize();
  return size != atoi(argv[1]) || sum != size * (size + 1) / 2;
}
