title: Every key of a suite
suites: [smoke]
scenarios: [remount, scenarios.yaml]
tags: [Disruptive]
skip-tags: [Slow]
