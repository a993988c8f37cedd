"""The estimator as Nagler 2017 has it, Steps 1 to 8."""
