title: Everything that is not slow
suites: [driver]
skip-tags: [Slow]
