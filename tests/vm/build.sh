#!/bin/sh
# Builds the virtual machine's disk, kernel and ssh key in the folder $1. Needs root, mmdebstrap and pip.
set -eu
mkdir -p "$1"
folder=$(realpath "$1")
root=$folder/root
trap 'rm -rf --one-file-system "$root"' EXIT

# The cloud kernel has NVMe and ext4 built in, so it boots without an initrd.
INITRD=No mmdebstrap --variant=apt --dpkgopt=force-unsafe-io \
  --include=linux-image-cloud-amd64,systemd-sysv,udev,dbus,openssh-server,sudo,docker.io,apparmor \
  --include=busybox-static,curl,procps,python3-venv \
  bookworm "$root"

[ -f "$folder/key" ] || ssh-keygen -q -t ed25519 -N '' -C test-vm -f "$folder/key"
cp "$folder/key.pub" "$root/etc/ssh/authorized_keys"
chmod 644 "$root/etc/ssh/authorized_keys"
echo 'AuthorizedKeysFile /etc/ssh/authorized_keys' >"$root/etc/ssh/sshd_config.d/tests.conf"
echo vm >"$root/etc/hostname"
echo '127.0.0.1 localhost vm' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
printf '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\n' >"$root/etc/systemd/network/qemu.network"
mkdir -p "$root/etc/docker"
echo '{"bridge": "none", "iptables": false}' >"$root/etc/docker/daemon.json"
chroot "$root" systemctl enable systemd-networkd
chroot "$root" systemctl mask systemd-networkd-wait-online apt-daily.timer apt-daily-upgrade.timer e2scrub_reap

# The machine has no network, and emulation is slow: the server's requirements go in now, and its source at each run.
chroot "$root" python3 -m venv --without-pip /opt/stardust
"${PYTHON:-python3}" -m pip install --quiet --python-version 3.11 --only-binary :all: --no-compile \
  --target "$root/opt/stardust/lib/python3.11/site-packages" --requirement "$(dirname "$0")/../../requirements.txt"
chroot "$root" python3 -m compileall -q /opt/stardust

cp "$root"/boot/vmlinuz-* "$folder/kernel"
mke2fs -q -F -t ext4 -d "$root" "$folder/disk.new" 4G
mv "$folder/disk.new" "$folder/disk"
