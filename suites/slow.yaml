title: What takes minutes, whatever the timers
tags: [Slow]
