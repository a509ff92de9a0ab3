// Replaces the global `operator new`, so that a test can count allocations or make them fail.
#pragma once

/// The test program defines this function, which is called before every allocation.
void before_allocation();
