// A host that links neither Hornbeam nor OpenMP. It unloads a plugin right after each use, while
// the plugin's pool threads are still spinning or exiting, and then forks.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

int main(int, char** arguments) {
  for (std::size_t cycle = 0; cycle < 20; ++cycle) {
    void* plugin = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin) {
      std::cerr << dlerror() << '\n';
      return 1;
    }
    const auto run = reinterpret_cast<std::size_t (*)(std::size_t)>(dlsym(plugin, "run"));
    // A different count replaces the pool, so the previous pool's threads are exiting.
    const std::size_t worker_count = 2 + cycle % 3;
    if (run(worker_count) != worker_count || dlclose(plugin) != 0) return 2;
    usleep(2000);
  }
  const pid_t child = fork();
  if (child == 0) _exit(0);
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) return 3;
  std::cout << "ok\n";
}
