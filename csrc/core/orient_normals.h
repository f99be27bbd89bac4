// Joins points into patches whose normals agree in sign. Include a back end's grid.h first.
//
// Every pair of neighbours votes on whether their signs agree. In each round, every patch joins the
// one with which the sum of its votes is strongest, which at least halves their number. Sums over a
// whole border outvote a few bad normals, which a spanning tree would follow. Votes are integers,
// so the order of the atomic additions changes nothing.
//
// An edge is two rows, the lower in the high half of a word, with a vote; a vote of 0 is no edge. A
// link is twice the row that a row has joined, plus 1 if their signs differ.
#pragma once

#include "core/xyz.h"

namespace pointops {
namespace {

constexpr float kFullVote = 1 << 20;

POINTOPS_INLINE Word edge_between(uint32_t a, uint32_t b) {
  return Word(smaller(a, b)) << 32 | larger(a, b);
}

// The product of the normals, without their parts along the step between the points: on both sides
// of a crease or a thin rim, what is left points the same way. A high power lets sure votes lead.
template <class T>
POINTOPS_INLINE int64_t vote_of(const Xyz<T>& step, const Xyz<T>& a, const Xyz<T>& b) {
  const T length = dot(step, step);
  const T agreement = dot(a, b) - (length > 0 ? dot(a, step) * dot(b, step) / length : 0);
  const T squared = agreement * agreement;
  return squared < 2 ? int64_t(agreement * squared * squared * squared * T(kFullVote)) : 0;
}

// Between equal votes the higher row wins, so the only cycles are pairs that choose each other.
POINTOPS_INLINE Word choice_of(int64_t vote, uint32_t other) {
  return Word(bit_cast<uint32_t>(abs(float(vote)))) << 32 | other << 1 | (vote < 0);
}

template <class T>
void cast_votes(const Context& context, const T* points, const T* normals, const int64_t* neighbors,
                int64_t count, int64_t k, Word* edges, int64_t* votes) {
  grid::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t row) {
    const Xyz<T> point = load_xyz(points + 3 * row), normal = load_xyz(normals + 3 * row);
    for (int64_t i = row * k; i < (row + 1) * k; ++i) {
      const int64_t other = neighbors[i] < 0 ? row : neighbors[i];
      const Xyz<T> step = load_xyz(points + 3 * other) - point;
      edges[i] = edge_between(uint32_t(row), uint32_t(other));
      votes[i] = other == row ? 0 : vote_of(step, normal, load_xyz(normals + 3 * other));
    }
  });
}

// Threads shorten each other's paths as they go. Any link that one reads is true, if not final.
POINTOPS_DEVICE void link_to_root(uint32_t* links, int64_t row) {
  for (uint32_t link = grid::load_fresh(links + row);;) {
    const uint32_t next = grid::load_fresh(links + (link >> 1)) ^ (link & 1);
    if (next == link) return;
    grid::compare_and_swap(links + row, link, next);
    link = next;
  }
}

}  // namespace

// points and normals (N, 3) T; neighbors (N, k) int64 rows, or -1; edges and votes (N k) int64.
void vote_on_signs(const Context& context, const Tensor& points, const Tensor& normals,
                   const Tensor& neighbors, const Tensor& edges, const Tensor& votes) {
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    cast_votes(context, points.as<T>(), normals.as<T>(), neighbors.as<int64_t>(), points.size(0),
               neighbors.size(1), static_cast<Word*>(edges.data), votes.as<int64_t>());
  });
}
POINTOPS_BIND(vote_on_signs);

// One round, in place. links (N) int32 lead straight to roots, and edges run between roots.
void join_patches(const Context& context, const Tensor& edge_words, const Tensor& edge_votes,
                  const Tensor& row_links) {
  const int64_t rows = row_links.size(0), count = edge_words.size(0);
  Word* edges = static_cast<Word*>(edge_words.data);
  int64_t* votes = edge_votes.as<int64_t>();
  uint32_t* links = static_cast<uint32_t*>(row_links.data);
  Word* choices = grid::zeros<Word>(context, rows);
  grid::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t i) {
    if (votes[i] == 0) return;
    const uint32_t low = uint32_t(edges[i] >> 32), high = uint32_t(edges[i]);
    grid::atomic_max(choices + low, choice_of(votes[i], high));
    grid::atomic_max(choices + high, choice_of(votes[i], low));
  });
  grid::for_each(context, rows, [=] POINTOPS_LAMBDA(int64_t row) {
    if (choices[row] == 0) return;
    const uint32_t link = uint32_t(choices[row]), other = link >> 1;
    const bool is_root = uint32_t(choices[other]) >> 1 == row && row < other;
    if (!is_root) links[row] = link;
  });
  grid::for_each(context, rows, [=] POINTOPS_LAMBDA(int64_t row) { link_to_root(links, row); });
  grid::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t i) {
    if (votes[i] == 0) return;
    const uint32_t a = links[edges[i] >> 32], b = links[uint32_t(edges[i])];
    edges[i] = edge_between(a >> 1, b >> 1);
    votes[i] = a >> 1 == b >> 1 ? 0 : (a ^ b) & 1 ? -votes[i] : votes[i];
  });
}
POINTOPS_BIND(join_patches);

// Adds up the votes of equal edges, in a hash table of zeros that has room to spare.
void sum_votes(const Context& context, const Tensor& edge_words, const Tensor& edge_votes,
               const Tensor& table_edges, const Tensor& table_votes) {
  const Word* edges = static_cast<Word*>(edge_words.data);
  const int64_t* votes = edge_votes.as<int64_t>();
  Word* keys = static_cast<Word*>(table_edges.data);
  Word* sums = static_cast<Word*>(table_votes.data);
  const Word slots = table_edges.size(0);
  grid::for_each(context, edge_words.size(0), [=] POINTOPS_LAMBDA(int64_t i) {
    if (votes[i] == 0) return;
    const Word edge = edges[i];
    for (Word slot = (edge * 0x9e3779b97f4a7c15 >> 16) % slots;;
         slot = slot ? slot - 1 : slots - 1) {
      Word held = grid::load_fresh(keys + slot);
      if (held == 0) held = grid::compare_and_swap(keys + slot, Word(0), edge);
      if (held != 0 && held != edge) continue;
      grid::atomic_add(sums + slot, Word(votes[i]));
      return;
    }
  });
}
POINTOPS_BIND(sum_votes);

}  // namespace pointops
