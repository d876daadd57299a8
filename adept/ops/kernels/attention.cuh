// Attention a tile at a time, so that the weights of all queries for all keys are never stored.
//
// A block of 16 x 16 threads takes TILE queries, or TILE keys, of one head, and goes through the
// others TILE at a time. Each thread holds EACH x EACH numbers of a tile. A row of a query, key or
// value is cut into at most PIECES tiles.

using real = wide<T>;
constexpr int EACH = TILE / 16, THREADS = 256;

struct alignas(sizeof(real) * EACH) Few { real at[EACH]; };  // read from shared memory in one go
using Tile = Few[TILE][17];  // the spare column keeps threads off each other's banks
using Mine = real[EACH][EACH];

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define EACH_OF_MINE(r, c) UNROLLED(r, EACH) UNROLLED(c, EACH)

__device__ int my_row(int r) { return threadIdx.y * EACH + r; }
__device__ int my_column(int c) { return threadIdx.x * EACH + c; }
__device__ int my_number() { return threadIdx.y * 16 + threadIdx.x; }

// One head's part of an array of shape (batch, heads, rows, columns), from a first row on.
template <typename E> struct Matrix {
  E* data;
  int64 rows, columns, row_stride, column_stride;

  __device__ Matrix(const Strided<E, 4>& x, int64 head)
      : data(x.data), rows(x.size[2]), columns(x.size[3]), row_stride(x.stride[2]),
        column_stride(x.stride[3]) {
    if (data) data += head / x.size[1] * x.stride[0] + head % x.size[1] * x.stride[1];
  }
  __device__ Matrix from(int64 row) const {
    Matrix rest = *this;
    rest.data += row * row_stride, rest.rows -= row;
    return rest;
  }
  __device__ bool has(int64 row, int64 column) const { return row < rows && column < columns; }
  __device__ E& operator()(int64 row, int64 column) const {
    return data[row * row_stride + column * column_stride];
  }
  __device__ real or_zero(int64 row, int64 column) const {
    return has(row, column) ? real((*this)(row, column)) : real(0);
  }
};

// Over the 16 threads that share a row.
__device__ real row_sum(real x) {
  UNROLLED(step, 4) x += __shfl_xor_sync(~0u, x, 1 << step);
  return x;
}
__device__ real row_max(real x) {
  UNROLLED(step, 4) x = fmax(x, __shfl_xor_sync(~0u, x, 1 << step));
  return x;
}

// x's first TILE rows, from the column `start` on. A thread's reads are all under way at once.
template <bool TURNED> __device__ void load(Tile& tile, Matrix<const T> x, int64 start) {
  constexpr int ABREAST = THREADS / TILE, COUNT = TILE / ABREAST;
  const int row = my_number() / ABREAST, first = my_number() % ABREAST;
  const int width = row < x.rows ? min(int64(TILE), x.columns - start) : 0;
  const T* from = x.data + row * x.row_stride + (start + first) * x.column_stride;
  real read[COUNT];
  UNROLLED(n, COUNT) {
    read[n] = first + n * ABREAST < width ? real(*from) : real(0);
    from += ABREAST * x.column_stride;
  }
  UNROLLED(n, COUNT) {
    const int column = first + n * ABREAST, i = TURNED ? column : row, j = TURNED ? row : column;
    tile[i][j / EACH].at[j % EACH] = read[n];
  }
}

// total += aᵀ @ b, over their first `depth` rows.
__device__ void multiply(Mine& total, const Tile& a, const Tile& b, int depth) {
  __syncthreads();
  _Pragma("unroll 8") for (int d = 0; d < depth; d++) {
    const Few left = a[d][threadIdx.y], right = b[d][threadIdx.x];
    EACH_OF_MINE(r, c) total[r][c] += left.at[r] * right.at[c];
  }
  __syncthreads();
}

// The dot product of each of a's first TILE rows with each of b's.
__device__ void dots(Mine& out, Matrix<const T> a, Matrix<const T> b, Tile (&room)[2]) {
  EACH_OF_MINE(r, c) out[r][c] = 0;
  for (int64 start = 0; start < a.columns; start += TILE) {
    load<true>(room[0], a, start);
    load<true>(room[1], b, start);
    multiply(out, room[0], room[1], min(int64(TILE), a.columns - start));
  }
}

// total += weights @ x's first TILE rows.
__device__ void add_rows(Mine (&total)[PIECES], const Mine& weights, Matrix<const T> x, Tile (&room)[2]) {
  EACH_OF_MINE(r, c) room[0][my_column(c)][threadIdx.y].at[r] = weights[r][c];
  UNROLLED(piece, PIECES) {
    if (piece * TILE >= x.columns) break;
    load<false>(room[1], x, piece * TILE);
    multiply(total[piece], room[0], room[1], min(int64(TILE), x.rows));
  }
}

__device__ void store(Matrix<T> out, const Mine (&total)[PIECES], real factor) {
  UNROLLED(piece, PIECES) EACH_OF_MINE(r, c) {
    const int row = my_row(r), column = piece * TILE + my_column(c);
    if (out.has(row, column)) out(row, column) = total[piece][r][c] * factor;
  }
}

// What the softmax of one query's scores comes to, and the sum that its derivative subtracts.
struct Row {
  real shift, factor, mean_grad;
  __device__ real weight(real score) const { return exp(score - shift) * factor; }
};

struct Head {
  Matrix<const T> query, key, value, added;
  Matrix<const bool> visible, kept;
  real scale, kept_scale;

  __device__ bool is_hidden(int64 i, int64 j) const {
    return i >= query.rows || j >= key.rows || (CAUSAL && j > i) || (visible.data && !visible(i, j));
  }
  __device__ real score(int64 i, int64 j, real dot) const {
    if (is_hidden(i, j)) return -INF;
    return fma(dot, scale, added.data ? real(added(i, j)) : real(0));
  }
  __device__ real dropped(int64 i, int64 j, real x) const {
    return kept.data && kept.has(i, j) ? x * real(kept(i, j)) * kept_scale : x;
  }
  // The gradient of a score, given that of its weight after dropout.
  __device__ real to_score(int64 i, int64 j, real weight, real grad, const Row& row) const {
    return is_hidden(i, j) ? real(0) : weight * (dropped(i, j, grad) - row.mean_grad);
  }
  __device__ int64 keys_for(int64 first_query) const {
    return CAUSAL ? min(key.rows, first_query + TILE) : key.rows;
  }

  // Softmax in one sweep: whenever a row's largest score grows, its sums so far are scaled down.
  template <bool WITH_VALUES>
  __device__ void sweep(int64 first, Row (&rows)[EACH], Mine (&mixed)[PIECES], Tile (&room)[2]) const {
    real largest[EACH], total[EACH];
    UNROLLED(r, EACH) largest[r] = -INF, total[r] = 0;
    for (int64 start = 0; start < keys_for(first); start += TILE) {
      Mine tile;
      dots(tile, query.from(first), key.from(start), room);
      UNROLLED(r, EACH) {
        const int64 i = first + my_row(r);
        real most = largest[r];
        UNROLLED(c, EACH) most = fmax(most, tile[r][c] = score(i, start + my_column(c), tile[r][c]));
        most = row_max(most);
        const real shift = rows[r].shift = most == -INF ? real(0) : most;
        const real shrink = exp(largest[r] - shift);
        largest[r] = most, total[r] *= shrink;
        UNROLLED(c, EACH) {
          total[r] += tile[r][c] = exp(tile[r][c] - shift);
          if (!WITH_VALUES) continue;
          tile[r][c] = dropped(i, start + my_column(c), tile[r][c]);
          UNROLLED(piece, PIECES) mixed[piece][r][c] *= shrink;
        }
      }
      if (WITH_VALUES) add_rows(mixed, tile, value.from(start), room);
    }
    UNROLLED(r, EACH) {
      const real sum = row_sum(total[r]);
      const bool may_be_blind = added.data || visible.data || first + my_row(r) >= query.rows;
      rows[r].factor = sum == 0 && may_be_blind ? real(0) : 1 / sum;
    }
  }
};
