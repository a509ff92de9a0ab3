"""Hypothesis strategies and settings for the property-based tests."""

from helpers import LEARNERS, TASKS
from hypothesis import settings
from hypothesis import strategies as st

quick_settings = settings(max_examples=25, deadline=None, derandomize=True)
seeds, learners, tasks = st.integers(0, 2**32), st.sampled_from(LEARNERS), st.sampled_from(TASKS)
