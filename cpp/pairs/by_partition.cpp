#include <vector>

#include "pairs/matcher.hpp"

namespace malocate::pairs {
namespace {

// A partition of this size and its hash table take about 300 KB, well within a second-level cache.
constexpr Index kPartitionSize = 1 << 13;
// With more partitions, the chunks that give each a run of 2^kRunBits would outgrow the caches.
constexpr int kMostPartitionBits = 11;
constexpr int kRunBits = 7;
constexpr int kLeastChunkBits = 14;
// Neighbouring runs share cache lines, so neighbouring partitions go to the same thread.
constexpr Index kPartitionsPerTask = 8;
constexpr Index kRunsAhead = 3;
constexpr Index kRecordsPerLine = 8, kRecordsToPrefetch = 256;

int partition_bits(const Observations& data) {
  return std::clamp(bits_for(ceil_div(data.size(), kPartitionSize)), 1, kMostPartitionBits);
}

// The observations are cut into chunks, and each chunk is sorted by partition, within the cache.
// A partition is then one run from each chunk, and its matches overwrite the runs that they end in.
class Partitions {
 public:
  Partitions(Context& context, const Observations& data)
      : context_(context),
        data_(data),
        partition_bits_(partition_bits(data)),
        position_bits_(bits_for(data.size())),
        partitions_(Index{1} << partition_bits_),
        chunk_size_(Index{1} << std::max(kLeastChunkBits, partition_bits_ + kRunBits)),
        chunks_(ceil_div(data.size(), chunk_size_)),
        records_(make_buffer<std::uint64_t>(data.size())),
        runs_(make_buffer<Run>(chunks_ * partitions_)) {}

  // A record is what its partition does not say of a hash, above the observation's position.
  void scatter() {
    const CellHash hash(data_);
    struct Scratch {
      Buffer<std::uint64_t> hashes;
      Buffer<std::uint32_t> next;
    };
    std::vector<Scratch> scratch(context_.threads());
    context_.for_chunks(data_.size(), chunk_size_, [&](Index begin, Index end, int worker) {
      if (!scratch[worker].hashes) {
        scratch[worker] = {make_buffer<std::uint64_t>(chunk_size_),
                           make_buffer<std::uint32_t>(partitions_)};
      }
      std::uint64_t* __restrict hashes = scratch[worker].hashes.get();
      std::uint32_t* __restrict next = scratch[worker].next.get();
      std::uint64_t* __restrict records = records_.get();
      const int bits = partition_bits_, shift = 64 - bits;

      hash.fill(begin, end, hashes);
      std::fill_n(next, partitions_, 0);
      for (Index i = 0; i < end - begin; ++i) ++next[hashes[i] >> shift];
      std::uint32_t start = begin;
      for (Index partition = 0; partition < partitions_; ++partition) {
        run(begin / chunk_size_, partition) = {start, next[partition]};
        start += std::exchange(next[partition], start);
      }
      // Writing in order first brings the lines into cache faster than scattered writes would.
      std::fill(records + begin, records + end, 0);
      for (Index i = 0; i < end - begin; ++i) {
        records[next[hashes[i] >> shift]++] = hashes[i] << bits | (begin + i);
      }
    });
  }

  // Afterwards a record is a match: the second position above the first.
  void match() {
    std::vector<Matcher> matchers;
    for (int worker = 0; worker < context_.threads(); ++worker) {
      matchers.emplace_back(ceil_div(data_.size(), partitions_));
    }
    context_.for_chunks(partitions_, kPartitionsPerTask, [&](Index begin, Index end, int worker) {
      for (Index partition = begin; partition < end; ++partition) {
        match_partition(partition, matchers[worker]);
      }
    });
  }

  // Sorts each chunk's matches by their second position, through a bitmap, and writes them out.
  DoubleSamples collect() {
    std::vector<Index> offsets(chunks_ + 1);
    for (Index chunk = 0; chunk < chunks_; ++chunk) {
      offsets[chunk + 1] = offsets[chunk];
      for (Index p = 0; p < partitions_; ++p) offsets[chunk + 1] += run(chunk, p).size;
    }
    DoubleSamples pairs(offsets.back());
    struct Scratch {
      Buffer<std::uint64_t> is_second;
      Buffer<std::uint32_t> firsts;
      Buffer<Match> matches;
    };
    std::vector<Scratch> scratch(context_.threads());
    const Index words = chunk_size_ / 64;
    context_.for_each(chunks_, [&](Index chunk, int worker) {
      auto& [is_second, firsts, matches] = scratch[worker];
      if (!is_second) {
        scratch[worker] = {make_buffer<std::uint64_t>(words),
                           make_buffer<std::uint32_t>(chunk_size_),
                           make_buffer<Match>(chunk_size_)};
      }
      const std::uint32_t begin = chunk * chunk_size_;
      std::fill_n(is_second.get(), words, 0);
      for (Index partition = 0; partition < partitions_; ++partition) {
        if (partition + kRunsAhead < partitions_) prefetch(run(chunk, partition + kRunsAhead));
        for (const std::uint64_t record : records(run(chunk, partition))) {
          const std::uint32_t place = (record >> 32) - begin;
          is_second[place / 64] |= std::uint64_t{1} << (place % 64);
          firsts[place] = static_cast<std::uint32_t>(record);
        }
      }
      std::size_t count = 0;
      for (Index word = 0; word < words; ++word) {
        for (std::uint64_t bits = is_second[word]; bits != 0; bits &= bits - 1) {
          const std::uint32_t place = 64 * word + std::countr_zero(bits);
          matches[count++] = {firsts[place], begin + place};
        }
      }
      write_pairs(data_, {matches.get(), count}, pairs, offsets[chunk]);
    });
    return pairs;
  }

 private:
  struct Run {
    std::uint32_t start, size;
  };

  Run& run(Index chunk, Index partition) { return runs_[chunk * partitions_ + partition]; }
  std::span<std::uint64_t> records(Run run) { return {records_.get() + run.start, run.size}; }

  // Runs are too short for the processor to prefetch by itself.
  void prefetch(Run run) {
    const Index size = std::min<Index>(run.size, kRecordsToPrefetch);
    for (Index i = 0; i < size; i += kRecordsPerLine) __builtin_prefetch(&records_[run.start + i]);
  }

  void match_partition(Index partition, Matcher& matcher) {
    Index size = 0;
    for (Index chunk = 0; chunk < chunks_; ++chunk) size += run(chunk, partition).size;
    std::uint64_t* const batch = matcher.prepare(size);
    for (Index chunk = 0, at = 0; chunk < chunks_; ++chunk) {
      if (chunk + kRunsAhead < chunks_) prefetch(run(chunk + kRunsAhead, partition));
      const auto from = records(run(chunk, partition));
      std::copy(from.begin(), from.end(), batch + at);
      at += from.size();
    }

    const auto matches = matcher.match(position_bits_);
    const std::uint64_t position_mask = (std::uint64_t{1} << position_bits_) - 1;
    auto match = matches.begin();
    for (Index chunk = 0, end = 0; chunk < chunks_; ++chunk) {
      Run& own = run(chunk, partition);
      std::uint64_t* const to = records(own).data();
      end += own.size;
      std::uint32_t count = 0;
      for (; match != matches.end() && match->second < end; ++match) {
        to[count++] =
            (batch[match->second] & position_mask) << 32 | (batch[match->first] & position_mask);
      }
      own.size = count;
    }
  }

  Context& context_;
  const Observations& data_;
  const int partition_bits_, position_bits_;
  const Index partitions_, chunk_size_, chunks_;
  const Buffer<std::uint64_t> records_;
  const Buffer<Run> runs_;
};

}  // namespace

// A record must hold what remains of a hash, and a position.
bool can_partition(const Observations& data) {
  return CellHash(data).bits() - partition_bits(data) + bits_for(data.size()) <= 64;
}

DoubleSamples pair_by_partition(Context& context, const Observations& data) {
  Partitions partitions(context, data);
  partitions.scatter();
  context.checkpoint();
  partitions.match();
  context.checkpoint();
  return partitions.collect();
}

}  // namespace malocate::pairs
