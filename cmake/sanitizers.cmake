if(HORNBEAM_SANITIZER STREQUAL "address")
  # The vptr and function checks need the C++ part of the runtime, which some tests lack.
  set(checks -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr,function)
  # AddressSanitizer misses an index that is past a vector's size but within its capacity.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(HORNBEAM_SANITIZER STREQUAL "thread")
  set(checks -fsanitize=thread)
elseif(HORNBEAM_SANITIZER)
  message(FATAL_ERROR "HORNBEAM_SANITIZER must be address or thread, got '${HORNBEAM_SANITIZER}'")
endif()
if(HORNBEAM_SANITIZER)
  add_compile_options(${checks} -O1 -gline-tables-only -fno-omit-frame-pointer)
  add_link_options(${checks})
endif()
