// Prints the cgroup limit that is found under the root directory given as the first argument: the
// CPU quota or, if the second argument is "memory", the memory limit.
#include <iostream>

#include "threading/cgroup.hpp"

int main(int argument_count, char** arguments) {
  const bool is_memory = argument_count > 2 && std::string(arguments[2]) == "memory";
  const auto limit = is_memory ? hornbeam::read_cgroup_memory_limit(arguments[1])
                               : hornbeam::read_cgroup_cpu_quota(arguments[1]);
  std::cout << (limit ? std::to_string(*limit) : "none") << '\n';
}
