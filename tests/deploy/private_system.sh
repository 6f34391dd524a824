#!/usr/bin/env bash
# Becomes the systemd of a machine that has this one's /usr and /etc, and no service. What is
# changed there stays in its memory, under /changes. private_system.py starts it in new namespaces.
# Usage: private_system.sh EMPTY_FOLDER FOLDER_TO_SHARE...
set -euo pipefail
(($$ == 1)) || exit 2

root=$1
umask 022
mount -t tmpfs -o mode=755 tmpfs "$root"
cd "$root"
mkdir -p proc sys dev/shm run tmp var/{tmp,log,lib/dpkg/{info,updates}} old
chmod 1777 tmp var/tmp
ln -s ../run var/run
for name in usr etc bin sbin lib lib64; do
    if [[ -L /$name ]]; then
        cp -P "/$name" .
    elif [[ -d /$name ]]; then
        mkdir -p "$name" "changes/$name"/{upper,work}
        mount -t overlay -o "lowerdir=/$name,upperdir=changes/$name/upper,workdir=changes/$name/work" \
            overlay "$name"
    fi
done
mount -t tmpfs -o mode=755 tmpfs run
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for name in null zero random urandom; do
    touch "dev/$name"
    mount --bind "/dev/$name" "dev/$name"
done
for folder in "${@:2}"; do
    mkdir -p "./$folder"
    mount --bind "$folder" "./$folder"
done
dpkg-query --status libc6:"$(dpkg --print-architecture)" >var/lib/dpkg/status

pivot_root . old
umount --lazy old

# No unit, generator, setting or installation of the real machine may act in here.
for folder in {/etc,/lib,/usr/lib}/systemd/system{,-generators} /etc/dpkg/dpkg.cfg.d /usr/local; do
    [[ ! -d $folder ]] || mount -t tmpfs -o mode=755 tmpfs "$folder"
done
rm -f /usr/sbin/policy-rc.d /etc/cotenant.conf
for target in sysinit basic shutdown multi-user; do
    printf '[Unit]\nDefaultDependencies=no\n' >"/lib/systemd/system/$target.target"
done
exec env -i container=test setpriv --bounding-set -sys_module,-sys_time,-sys_boot,-sys_rawio \
    /lib/systemd/systemd --unit=multi-user.target
