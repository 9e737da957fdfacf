#!/bin/sh
# Sets a guest up at each boot, from its settings disk. With `join`, it also starts Kubernetes from then on.
set -eu
etc=/etc/volquake
joined=/var/lib/volquake-joined

if [ "${1:-}" = join ]; then
    touch "$joined"
    sync -f "$joined"
else
    mkdir -p /opt/volquake /run/sshd /run/systemd/system /var/lib/kubelet/pods /var/lib/cni
    # In memory, as in the sandbox, so that a power cut leaves no empty files there.
    mount -t tmpfs cni /var/lib/cni
    mount -o ro LABEL=vq-programs /opt/volquake
    modprobe -a overlay loop fuse virtio_net
    cat "$etc/hostname" >/proc/sys/kernel/hostname
    echo "127.0.0.1 localhost $(cat "$etc/hostname")" >/etc/hosts
    echo 1 >/proc/sys/net/ipv4/ip_forward
    card=$(grep -lFf "$etc/mac" /sys/class/net/*/address | cut -d/ -f5)
    [ "$card" = eth0 ] || ip link set "$card" down name eth0
    ip -force -batch "$etc/network.ip"
    nft -f "$etc/network.nft"
    cp "$etc"/units/* /run/systemd/system/
    systemctl daemon-reload
    systemctl start --no-block volquake-sshd containerd
fi
[ ! -e "$joined" ] || systemctl start --no-block kubelet kube-proxy
