#!/bin/sh
# Runs in the guest, as root: the tests of the boot that the kernel's command line names. The host then cuts the power.
set -u
cd /opt/guest || exit
export HOME=/root
boot=$(sed 's/.*boot_name=\([A-Za-z]*\).*/\1/' /proc/cmdline)
# This is how an operator has containerd's runc shim start crun.
! grep -qw runtime=crun /proc/cmdline || ln -sf /usr/bin/crun /usr/local/sbin/runc
if ./guest.test -test.v -test.timeout 0 -test.run "^Test${boot}Boot\$"; then
	echo "verdict: passed"
else
	journalctl --boot --no-pager --output cat --lines 40 --unit ctrbox
	journalctl --boot --no-pager --output cat --lines 20 --unit containerd --grep 'level=(warning|error)'
	echo "verdict: failed"
fi
exec sleep infinity
