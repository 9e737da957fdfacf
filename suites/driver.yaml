title: What a vendor certifies
suites: [smoke]
tags: [Driver]
