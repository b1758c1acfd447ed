#!/busybox sh
# The VM's first process: mounts the host's files and runs the supervisor among them.
# shellcheck shell=dash
set -eu
trap '/busybox poweroff -f' EXIT

/busybox mkdir -p /bin /host
/busybox --install -s /bin
export PATH=/bin

# Their names sort in dependency order.
for module in /*.ko; do
  insmod "$module"
done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs tmpfs /host/run
ln -s /proc/self/fd /host/dev/fd

set --
while IFS= read -r argument || [ -n "$argument" ]; do
  set -- "$@" "$argument"
done </host/sys/firmware/qemu_fw_cfg/by_name/opt/lab/command/raw

# The port appears a moment after its driver loads, and can be opened only once.
until ls /host/dev/vport*p1 >/host/run/port 2>&1; do
  sleep 0.1
done
exec 3<>"$(cat /host/run/port)"

# `ip netns exec` needs the root to be a mount point, which chroot alone would not give.
cd /host
mount --move . /
chroot . "$@" <&3 >&3
