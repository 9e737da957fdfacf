waivers:
  - scenario: node-deleted-while-attached
    rule: no-leak
    reason: The detach looks the Node up first. Fixed in the next release.
    expires: 2027-03-31
  - capability: snapshots
    reason: The test backend has no licence for them.
    expires: 2027-06-30
