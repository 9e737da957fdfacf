title: Binding, reclaiming, protection and attachment
tags: [Controller]
