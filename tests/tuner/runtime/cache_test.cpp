#include "tuner/runtime/cache.hpp"

#include <gtest/gtest.h>

namespace tiletune::runtime {
namespace {

TEST(Cache, KeepsKeysWithOneHashApart) {
  Cache<int, int> cache(4);
  cache.put(7, 1, std::make_shared<int>(10));
  cache.put(7, 2, std::make_shared<int>(20));
  cache.put(7, 1, std::make_shared<int>(11));
  EXPECT_EQ(*cache.find(7, 1), 11);
  EXPECT_EQ(*cache.find(7, 2), 20);
  EXPECT_EQ(cache.find(7, 3), nullptr);
}

TEST(Cache, StaysBoundedAndKeepsWhatIsInUse) {
  Cache<int, int> cache(8);
  const auto value = std::make_shared<int>();
  cache.put(0, 0, std::make_shared<int>(42));
  for (int key = 1; key <= 100'000; ++key) {
    cache.put(key, key, value);
    ASSERT_NE(cache.find(0, 0), nullptr);
    ASSERT_LE(value.use_count(), 1 + 2 * 8);
  }
  EXPECT_EQ(cache.find(1, 1), nullptr);
}

}  // namespace
}  // namespace tiletune::runtime
