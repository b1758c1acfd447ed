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
supervise='cd /host && mount --move . / && exec chroot . "$@"'
system=/host/sys/firmware/qemu_fw_cfg/by_name/opt/lab/system/raw
if [ ! -e "$system" ]; then
  sh -c "$supervise" sh "$@" <&3 >&3
  exit
fi

# The guest boots a system of its own, which has the host's files at /mnt.
mkdir /guest
mount -t tmpfs -o mode=755 guest /guest
tar -x -f "/host$(cat "$system")" -C /guest
mount -o bind /host /guest/mnt
# The supervisor must have its own mounts before the root changes under it.
mkfifo /parted
mkdir -p /dev
mknod /dev/null c 1 3
unshare -m sh -c "echo >/parted; $supervise" sh "$@" <&3 >&3 &
read -r _ </parted
cd /guest
mount --move . /
exec chroot . /lib/systemd/systemd 3<&-
