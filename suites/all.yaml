title: Everything that is not slow
suites: [driver, controller, kubernetes]
skip-tags: [Slow]
