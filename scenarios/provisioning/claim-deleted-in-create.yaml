title: A claim is deleted while CreateVolume is in flight
tags: [Disruptive, Driver]
why: >
  The volume then exists with no claim to own it, and must still be deleted.
links:
  - https://github.com/topolvm/topolvm/issues/1104
steps:
  - trap: {call: CreateVolume, action: hold-reply}
  - claim: {name: data}
  - wait: {trapped: CreateVolume}
  - delete-claim: data
  - wait: {writes: bystander}
  - release: CreateVolume
