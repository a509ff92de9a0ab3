"""Compares Hornbeam with its peers on unusual tables and machine settings, worst ratio first.

The arguments are passed to compare.py.
"""

import sys

import compare
import report

#: Each line has a table, a learner, and any further arguments.
EDGE_CASES = """
500x10-binary level_wise
500x10-regression forest
100kx3-regression level_wise
100kx3-regression symmetric
100kx3-regression forest
10Mx8-binary level_wise --trees 30
5kx5000-binary level_wise --trees 30
5kx5000-binary forest
20kx20-100class level_wise --trees 20
20kx20-100class forest --trees 50
200kx40-binary-float64 level_wise
200kx100-binary-bits level_wise
200kx100-binary-bits symmetric
50kx100-binary-bits forest
200kx40-binary-integers leaf_wise
200kx40-binary-skewed level_wise
50kx40-binary-skewed forest
200kx40-binary-missing level_wise
200kx40-binary-missing symmetric
5kx20-regression symmetric --trees 5000
10kx20000-words forest --trees 20 --peers scikit-learn
200kx40-binary level_wise --threads 1
200kx40-binary level_wise --simd avx2
200kx40-binary level_wise --busy
50kx40-binary forest --busy
"""


def main() -> None:
    comparisons = {}
    for edge_case in EDGE_CASES.strip().splitlines():
        table_name, learner, *options = edge_case.split()
        command_line = ["--tables", table_name, "--learners", learner, *sys.argv[1:], *options]
        (comparison,) = compare.run_comparisons(compare.parse_arguments(command_line)).values()
        comparisons[" ".join([table_name, *options]), learner] = comparison
    worst_first = sorted(comparisons.items(), key=lambda item: report.compute_worst_ratio(item[1]))
    print(report.format_summary(dict(worst_first)))


if __name__ == "__main__":
    main()
