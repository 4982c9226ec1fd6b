set -e
# Debian's policy denies the node's daemons and the lab's shell a few things that they need.
# Containers stay confined.
printf '(typepermissive %s)\n' init_t dockerd_t kubelet_t syslogd_t systemd_sysusers_t \
  systemd_tmpfiles_t unconfined_t >"$1/lab.cil"
chroot "$1" semodule --noreload --install /lab.cil
rm "$1/lab.cil"
